"""Proves from a release's bytes which machines it runs on."""
