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
_POINT = slice(94, 126)

# A public key and a signature both start with the algorithm and the key's id.
_PUBLIC_SIZE = 42
_SIGNATURE_SIZE = 74
_ID = slice(2, 10)
_BODY = slice(10, None)

_UNTRUSTED = b"untrusted comment: signature from gpuship"
_TRUSTED = b"trusted comment: "


def sign(data: bytes, secret_key: bytes, comment: str) -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = _secret(secret_key)
    private = Ed25519PrivateKey.from_private_bytes(key[_SEED])
    signature = private.sign(hashlib.blake2b(data).digest())
    return _file(_PREHASHED + key[_KEY_ID] + signature, comment, private.sign(signature + comment.encode()))


def public_key_of(secret_key: bytes) -> str:
    """As the last line of minisign.pub has it."""
    key = _secret(secret_key)
    return base64.b64encode(_PLAIN + key[_KEY_ID] + key[_POINT]).decode()


def public_key_in(text: bytes) -> str:
    """Takes a key's file or its last line, and gives that line."""
    return base64.b64encode(_decode(text, _PUBLIC_SIZE, "public")).decode()


def key_id(public_key: str) -> str:
    """As minisign prints it."""
    return base64.b64decode(public_key)[_ID][::-1].hex().upper()


def is_well_formed(signed: bytes) -> bool:
    """All that can be said of a signature with no key."""
    try:
        _, signature_line, comment_line, _ = signed.splitlines()
        return len(base64.b64decode(signature_line)) == _SIGNATURE_SIZE and comment_line.startswith(_TRUSTED)
    except ValueError:
        return False


def is_as_signed(data: bytes, signed: bytes, public_key: str, comment: str) -> bool:
    """Whether `signed` is, to the byte, what `sign` makes of `data` and `comment` with this key."""
    try:
        _, signature_line, _, comment_signature = signed.splitlines()
        start = _PREHASHED + base64.b64decode(public_key)[_ID]
        expected = _file(start + base64.b64decode(signature_line)[_BODY], comment, base64.b64decode(comment_signature))
        verify(data, signed, public_key.encode(), comment)
    except (ValueError, InstallError):
        return False
    return signed == expected


def holds(data: bytes, signed: bytes, public_key: str, comment: str) -> bool:
    """Whether this key signed `data` and `comment`, with whatever program."""
    try:
        verify(data, signed, public_key.encode(), comment)
    except InstallError:
        return False
    return signed.splitlines()[2] == _TRUSTED + comment.encode()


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


def _file(signature: bytes, comment: str, comment_signature: bytes) -> bytes:
    lines = (_UNTRUSTED, base64.b64encode(signature), _TRUSTED + comment.encode(), base64.b64encode(comment_signature))
    return b"\n".join(lines) + b"\n"


def _secret(text: bytes) -> bytes:
    key = _decode(text, _SECRET_SIZE, "secret")
    if key[_KEY_DERIVATION] != _NO_PASSWORD:
        raise InputError(
            "The minisign key has a password.", "Remove it with `minisign -C -W`, and keep it as a secret."
        )
    return key


def _decode(text: bytes, size: int, kind: str) -> bytes:
    """A key's file, or just its last line."""
    try:
        key = base64.b64decode(text.split()[-1])
    except (binascii.Error, IndexError):
        key = b""
    if len(key) != size or not key.startswith(_PLAIN):
        raise InputError(f"That is not a minisign {kind} key.", "Give the file, or the text, that `minisign -G` made.")
    return key
