"""What a Python package runs: serve.py STORE/llama-server [ARGUMENTS…]. The first call fetches the server."""

import subprocess
import sys
from pathlib import Path

import gpuship

folder = gpuship.install(sys.argv[1], Path.home() / ".cache" / "llama-server", require_gpu=True)
sys.exit(subprocess.call([folder / "bin/llama-server", *sys.argv[2:]]))
