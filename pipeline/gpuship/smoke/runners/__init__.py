"""The ways to run a test's command: on the host, in a bare room, under an emulator or in a container."""
