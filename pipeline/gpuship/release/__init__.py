"""Runs the stages over a plan."""
