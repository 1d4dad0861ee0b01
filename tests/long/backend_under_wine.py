"""Loads llama.cpp's Windows CUDA backend under Wine: backend_under_wine.py STORE/llama-cpp

ggml imports the driver, so a stand-in nvcuda.dll, which finds no GPU, goes into Wine's own system folder.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import gpuship
from gpuship.binaries.read import read_binary
from gpuship.smoke.runners.base import Launch
from gpuship.smoke.runners.wine import Wine, WineServer
from gpuship.smoke.runners.wine_install import find_wine
from kit.tools import TOOLS, cc

LOADER = r"""
#include <stdio.h>
#include <windows.h>
int main(void) {
    void *(*load)(const char *) = (void *)GetProcAddress(LoadLibraryA("ggml.dll"), "ggml_backend_load");
    return !load("ggml-cuda.dll") || !GetModuleHandleA("cublasLt64_12.dll");
}
"""

with ExitStack() as cleanup:
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    programs = gpuship.install(sys.argv[1], folder, machine="os=windows,gpu=T4,driver=580", require_gpu=True) / "bin"
    wine, launch = (
        Wine(server=WineServer(find_wine(TOOLS), None, cleanup), tools=TOOLS),
        Launch([str(cc(programs / "load.exe", LOADER))], programs, {}, 300),
    )
    assert wine.run(launch).status != 0, "the backend loaded with no driver"
    names = [each.name for each in read_binary(programs / "ggml-cuda.dll").imports if each.library == "nvcuda.dll"]
    cc(wine.system_folder / "nvcuda.dll", "".join(f"__declspec(dllexport) int {n}() {{ return 100; }}" for n in names))
    result = wine.run(launch)
    print(result.output)
    assert result.status == 0 and "loaded CUDA backend" in result.output
