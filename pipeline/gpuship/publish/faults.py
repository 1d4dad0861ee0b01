"""What `verify` says of one file: it has a fault, or it could not be checked."""

from dataclasses import dataclass

from gpuship.records.audit import Finding, error
from gpuship.store.product import Product

RESTORE = "Restore it from a copy."
OLDER_GPUSHIP = "an older gpuship recorded nothing to check it against"


@dataclass(frozen=True)
class Unchecked:
    file: str
    reason: str


Result = Finding | Unchecked


def damaged(product: Product, path: str, remedy: str) -> Finding:
    """For a file that is not as it should be."""
    code = code_for(product, path)
    return error(code, path, f"{path} is {code}.", remedy)


def code_for(product: Product, path: str) -> str:
    return "altered" if product.store.stat(product.key(path)) else "missing"
