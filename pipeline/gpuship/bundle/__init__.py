"""Turns a built part into packs that run on a bare machine."""
