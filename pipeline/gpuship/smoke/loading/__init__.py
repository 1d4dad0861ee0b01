"""Loads each shipped library once."""
