"""PE files, and Windows' loader."""
