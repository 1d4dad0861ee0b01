"""The content type and cache lifetime of each file, for a CDN in front of the store."""

_TYPES = {
    ".tar.gz": "application/gzip",
    ".zip": "application/zip",
    ".pyz": "application/zip",
    ".json": "application/json",
    ".html": "text/html; charset=utf-8",
    ".minisig": "text/plain; charset=utf-8",
    "SHA256SUMS": "text/plain; charset=utf-8",
}


def headers_for(key: str) -> dict[str, str]:
    """Keys are NAME/FILE, NAME/channels/… (both change), NAME/packs/… and NAME/VERSION/… (neither does)."""
    steps = key.split("/")
    changes = len(steps) < 3 or steps[1] == "channels" or any(step.startswith(".") for step in steps)
    return {
        "ContentType": next((kind for end, kind in _TYPES.items() if key.endswith(end)), "application/octet-stream"),
        "CacheControl": "no-cache" if changes else "public, max-age=31536000, immutable",
    }
