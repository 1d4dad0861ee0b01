"""Installs the right build for a machine. With all that it imports, it needs only Python 3.10."""
