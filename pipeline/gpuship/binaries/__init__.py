"""ELF, PE and fatbin bytes to facts, and where a loader would look. Nothing here runs a file."""
