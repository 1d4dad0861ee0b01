"""This machine: its files, downloads and hardware. Standard library only."""
