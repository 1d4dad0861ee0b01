"""A store's JSON files: what came in the place of one, and whether one is still as it was written."""

import codecs
import hashlib
import json

from gpuship.records import codec

_SEAL = "seal"
_SIGNS = (
    ((b"\x1f\x8b", b"\x28\xb5\x2f\xfd"), "it is compressed, by the server or before it was uploaded"),
    ((b"<",), "it is a web page, such as a network's sign-in page or a server's error page"),
    ((b"version https://git-lfs",), "it is a Git LFS pointer"),
)
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def json_object(data: bytes) -> dict[str, object]:
    """Raises ValueError with the cause."""
    try:
        document = json.loads(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(_why_not_json(data, error)) from error
    if not isinstance(document, dict):
        raise ValueError("it is JSON, but not an object")
    return document


def sealed(document: dict[str, object]) -> bytes:
    """With the digest of its own bytes, taken while that key was empty. It shows damage, and is no signature."""
    seal = hashlib.sha256(codec.dumps(document | {_SEAL: ""})).hexdigest()
    return codec.dumps(document | {_SEAL: seal})


def is_intact(data: bytes) -> bool | None:
    """None where it has no seal. Raises ValueError as `json_object` does."""
    seal = json_object(data).get(_SEAL)
    if seal is None:
        return None
    unsealed = data.replace(json.dumps(seal).encode(), b'""')
    return hashlib.sha256(unsealed).hexdigest() == seal


def _why_not_json(data: bytes, error: ValueError) -> str:
    text = data.removeprefix(codecs.BOM_UTF8).strip()
    if not text:
        return "it is empty"
    for starts, cause in _SIGNS:
        if text.startswith(starts):
            return cause
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text"
    if not isinstance(error, json.JSONDecodeError):
        return "it holds a number that is too long"
    if text.startswith(b"{") and not data.endswith((b"\n}\n", b"\n}")):
        return f"it is cut short or damaged at line {error.lineno}"
    return f"it is not JSON ({error.msg}, line {error.lineno})"
