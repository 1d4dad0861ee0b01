"""Sees which files a build's commands really use."""
