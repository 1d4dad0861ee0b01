"""This machine: its processes, files and hardware. Standard library only."""
