"""Runs tests on the unpacked packs, and records what was run on what."""
