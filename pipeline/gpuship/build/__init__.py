"""Builds one part into its tree."""
