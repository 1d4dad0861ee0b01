"""Reproducible packing and safe unpacking."""
