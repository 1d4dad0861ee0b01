"""A cross build ships the newest libstdc++ too."""

import gpuship
from gpuship.binaries.read import read_binary
from kit.project import HEAD
from kit.scripted import prebuilt
from kit.tools import cc, conda, qemu, run, sysroot

OPENS_A_DRIVER = """
#include <dlfcn.h>
#include <iostream>
int main(int, char** words) { std::cout << (dlopen(words[1], RTLD_NOW) ? "loaded" : dlerror()); }
"""
NEEDS_GCC_15 = 'void newer(void) __asm__("SYMBOL"); void* entry = newer;'


def test_a_driver_built_by_a_newer_compiler_loads_on_aarch64(tmp_path):
    head = HEAD.replace("toolkit:", "arch: [aarch64], toolkit:")
    project = prebuilt(tmp_path / "p", {"bin/app": [OPENS_A_DRIVER, "-ldl"]}, head=head, tool="g++", arch="aarch64")
    project("release", "--version", "1")
    into = gpuship.install(project / "dist/store/app", tmp_path / "app", machine="os=linux,arch=aarch64,gpu=none")
    machines = conda("libstdcxx", platform="linux-aarch64") / "lib/libstdc++.so.6"
    exports = read_binary(machines).exports
    symbol = min(name for name, versions in exports.items() if versions == ("GLIBCXX_3.4.34",) and name[:2] == "_Z")
    driver = cc(tmp_path / "libdriver.so", NEEDS_GCC_15.replace("SYMBOL", symbol), machines, arch="aarch64")
    emulator = [qemu("aarch64"), "-L", sysroot("aarch64"), "-E", f"LD_LIBRARY_PATH={machines.parent}"]
    assert run(*emulator, into / "bin/app", driver).stdout == "loaded"
