"""Signatures in minisign's format. Only making and checking one needs `cryptography`."""

import base64
import binascii
import hashlib

from gpuship.errors import InputError, InstallError

_SECRET_SIZE, _PUBLIC_SIZE = 158, 42
_TRUSTED = b"trusted comment: "


def sign(data: bytes, secret_key: bytes, comment: str) -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = _decode(secret_key, _SECRET_SIZE, "secret")
    if key[2:4] != b"\0\0":
        raise InputError(
            "The minisign key has a password.", "Remove it with `minisign -C -W`, and keep it as a secret."
        )
    key_id, private = key[54:62], Ed25519PrivateKey.from_private_bytes(key[62:94])
    signature = private.sign(hashlib.blake2b(data).digest())
    lines = (
        b"untrusted comment: signature from gpuship",
        base64.b64encode(b"ED" + key_id + signature),
        _TRUSTED + comment.encode(),
        base64.b64encode(private.sign(signature + comment.encode())),
    )
    return b"\n".join(lines) + b"\n"


def verify(data: bytes, signed: bytes, public_key: bytes, where: str) -> None:
    try:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    except ImportError as error:
        raise InputError("Checking a signature needs a package.", "Run `pip install cryptography`.") from error

    public = Ed25519PublicKey.from_public_bytes(_decode(public_key, _PUBLIC_SIZE, "public")[10:])
    try:
        _, first, comment, second = signed.splitlines()[:4]
        signature = base64.b64decode(first)
        public.verify(signature[10:], hashlib.blake2b(data).digest() if signature[:2] == b"ED" else data)
        public.verify(base64.b64decode(second), signature[10:] + comment.removeprefix(_TRUSTED))
    except (InvalidSignature, ValueError) as error:
        raise InstallError(
            f"The signature of {where} is not from this key.", "Check the key. If it is right, do not trust the files."
        ) from error


def _decode(text: bytes, size: int, kind: str) -> bytes:
    """A key's file, or just its last line."""
    try:
        key = base64.b64decode(text.split()[-1])
    except (binascii.Error, IndexError):
        key = b""
    if len(key) != size or key[:2] != b"Ed":
        raise InputError(f"That is not a minisign {kind} key.", "Give the file, or the text, that `minisign -G` made.")
    return key
