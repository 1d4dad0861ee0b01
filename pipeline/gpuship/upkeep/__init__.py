"""Looks after the user's cache: what it holds, and removing what is not used."""
