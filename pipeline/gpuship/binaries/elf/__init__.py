"""ELF files, and glibc's loader."""
