"""What a server sent in place of a file's own bytes: a compressed form of them, an unpacked one, or a page."""

import gzip
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from gpuship.errors import DownloadError
from gpuship.host.files import BLOCK_SIZE
from gpuship.host.web_address import WebAddress

GZIP = ("gzip", "x-gzip")
UNREADABLE = ("br", "zstd", "deflate", "compress")
START_SIZE = 512  # enough to tell what a file is
PAGE_REMEDY = "Check the address. A login page, a proxy or a site's fallback page may be answering for it."

_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC = slice(257, 262)
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|meta|script|title|h1|div|p)", re.IGNORECASE)


def is_gzip(start: bytes) -> bool:
    return start.startswith(_GZIP_MAGIC)


def is_page(start: bytes) -> bool:
    return bool(_PAGE.match(start))


def is_unpacked(name: str, start: bytes) -> bool:
    """A server that takes a .tar.gz for an encoded tar unpacks it for a client that does not ask for gzip."""
    return name.endswith((".tar.gz", ".tgz")) and start[_TAR_MAGIC] == b"ustar"


def gunzipped(compressed: BinaryIO, limit: int | None) -> Iterator[bytes]:
    """Stops once it is past `limit`. Raises ValueError if the data is damaged."""
    try:
        with gzip.GzipFile(fileobj=compressed, mode="rb") as file:
            while (limit is None or file.tell() <= limit) and (block := file.read(BLOCK_SIZE)):
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError("damaged gzip data") from error


def unreadable_encoding(address: WebAddress, encoding: str) -> DownloadError:
    name = re.sub(r"[^\w, -]", "", encoding)[:20]
    return DownloadError(
        f"{address} came compressed (Content-Encoding: {name}), in a form that cannot be read.",
        "Ask the server's owner to serve the file as it is, with no Content-Encoding.",
    )
