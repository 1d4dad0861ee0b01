"""Puts a release into a store, and looks after the store."""
