"""Frozen dataclasses that pass between stages, and between machines as JSON."""
