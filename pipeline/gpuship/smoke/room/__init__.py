"""The bare room: a view of the file system that holds only what the promise says a machine has."""
