"""Tasks, terminal output and exit codes. Nothing else prints."""


def main() -> None:
    from gpuship.cli.program import Gpuship

    Gpuship().run()
