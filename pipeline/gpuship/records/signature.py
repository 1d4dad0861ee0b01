"""Signatures in minisign's format. Only making and checking one needs `cryptography`."""

import base64
import binascii
import hashlib

from gpuship.errors import InputError, InstallError

_PLAIN = b"Ed"  # starts a key, and a signature of the data itself
_PREHASHED = b"ED"  # starts a signature of the data's digest
_NO_PASSWORD = b"\0\0"

# The fields of a secret key.
_SECRET_SIZE = 158
_KEY_DERIVATION = slice(2, 4)
_KEY_ID = slice(54, 62)
_SEED = slice(62, 94)

# A public key and a signature both start with the algorithm and the key's id.
_PUBLIC_SIZE = 42
_BODY = slice(10, None)

_TRUSTED = b"trusted comment: "


def sign(data: bytes, secret_key: bytes, comment: str) -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = _decode(secret_key, _SECRET_SIZE, "secret")
    if key[_KEY_DERIVATION] != _NO_PASSWORD:
        raise InputError(
            "The minisign key has a password.", "Remove it with `minisign -C -W`, and keep it as a secret."
        )
    private = Ed25519PrivateKey.from_private_bytes(key[_SEED])
    signature = private.sign(hashlib.blake2b(data).digest())
    lines = (
        b"untrusted comment: signature from gpuship",
        base64.b64encode(_PREHASHED + key[_KEY_ID] + signature),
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

    public = Ed25519PublicKey.from_public_bytes(_decode(public_key, _PUBLIC_SIZE, "public")[_BODY])
    try:
        _, signature_line, comment_line, comment_signature = signed.splitlines()[:4]
        signature = base64.b64decode(signature_line)
        if signature.startswith(_PREHASHED):
            data = hashlib.blake2b(data).digest()
        public.verify(signature[_BODY], data)
        public.verify(base64.b64decode(comment_signature), signature[_BODY] + comment_line.removeprefix(_TRUSTED))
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
    if len(key) != size or not key.startswith(_PLAIN):
        raise InputError(f"That is not a minisign {kind} key.", "Give the file, or the text, that `minisign -G` made.")
    return key
