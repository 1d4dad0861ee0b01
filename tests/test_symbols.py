"""With `symbols: true`, a crash in a shipped file resolves to its line, by a pack that is not installed."""

import re
import shutil

import pytest

import gpuship
from kit.project import HEAD, Project, unpack_plainly
from kit.scripted import prebuilt
from kit.tools import linux_tool, mingw_tool, run

CONFIG = "name: app\nsymbols: true\nmatrix: {os: [linux, windows]}\nparts: {app: {}}\n"
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(app C)
add_library(work SHARED work.c)
add_executable(app main.c)
target_link_libraries(app work ${CMAKE_DL_LIBS})
install(TARGETS app work)
"""
WORK = """#include <stdlib.h>
#if !defined(__OPTIMIZE__) || !defined(NDEBUG)
#error symbols must not change the optimisation
#endif
void crash(int* nowhere) {
  *nowhere = 1;
}
"""
CRASHING_LINE = "work.c:6"
MAIN = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
void crash(int*);
static void report(char* at, char* base) { printf("offset %llx\n", (long long)(at - base)); exit(0); }
#ifdef _WIN32
#include <windows.h>
static LONG caught(EXCEPTION_POINTERS* e) {
  report(e->ExceptionRecord->ExceptionAddress, (char*)GetModuleHandleA("libwork.dll"));
  return 0;
}
int main(void) { AddVectoredExceptionHandler(1, caught); crash(0); }
#else
#include <dlfcn.h>
#include <signal.h>
static void caught(int signal, siginfo_t* info, void* context) {
  char* at = (char*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  Dl_info file;
  dladdr(at, &file);
  report(at, file.dli_fbase);
}
int main(void) { sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = caught, .sa_flags = SA_SIGINFO}, 0); crash(0); }
#endif
"""
FILES = {"matrix.yaml": CONFIG, "CMakeLists.txt": CMAKE, "work.c": WORK, "main.c": MAIN}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Published from another folder than it was built in, as a CI job would."""
    folder = tmp_path_factory.mktemp("symbols")
    built = Project(folder / "builder", FILES)("bundle", "--version", "1", "--save", folder / "packs.tar")
    assert "warning" not in built.text
    publisher = Project(folder / "publisher", FILES)
    publisher("publish", "--version", "1", "--load", folder / "packs.tar")
    return publisher


def installed(project, os_name, folder):
    """The installed files, and the target with its symbols in place of its packs."""
    into = gpuship.install(project / "dist/store/app", folder / "app", machine=f"os={os_name},gpu=none").path
    target = next(each for each in project.manifest("1")["targets"] if each["os"] == os_name)
    assert not list(into.rglob("*.debug"))
    return into, unpack_plainly(project / "dist/store/app", {"packs": target["symbols"]}, folder / "symbols")


def offset_in(output):
    return int(re.search(r"offset (\w+)", output)[1], 16)


def assert_resolves_only_with(symbols, file, address, addr2line, into):
    assert CRASHING_LINE not in run(addr2line, "-e", into / file, hex(address)).stdout
    shutil.copytree(symbols, into, dirs_exist_ok=True)
    found = run(addr2line, "-e", into / file, hex(address)).stdout
    assert found.startswith("/src/") and found.strip().endswith(CRASHING_LINE)


def test_a_crash_on_linux_resolves_to_its_line(released, tmp_path):
    into, symbols = installed(released, "linux", tmp_path)
    offset = offset_in(run(into / "bin/app").stdout)
    assert_resolves_only_with(symbols, "lib/libwork.so", offset, linux_tool("addr2line"), into)
    notes = [
        run(linux_tool("readelf"), "-n", into / "lib" / name).stdout for name in ("libwork.so", "libwork.so.debug")
    ]
    assert len({re.search(r"Build ID: (\w{40})", text)[1] for text in notes}) == 1


def test_a_crash_on_windows_resolves_to_its_line(released, tmp_path, wine):
    into, symbols = installed(released, "windows", tmp_path)
    offset = offset_in(wine.launch(into / "bin/app.exe").output)
    headers = run(mingw_tool("objdump"), "-p", into / "bin/libwork.dll").stdout
    base = int(re.search(r"ImageBase\s+(\w+)", headers)[1], 16)
    assert_resolves_only_with(symbols, "bin/libwork.dll", base + offset, mingw_tool("addr2line"), into)
    assert re.search(r"RSDS signature \w{32}", headers)


def test_another_folder_and_compile_cache_give_the_same_packs(released, tmp_path):
    other = Project(tmp_path / "a b,c", FILES)
    document = other.json("bundle", "--version", "1", env={"CCACHE_DIR": str(tmp_path / "ccache")})
    for ours, theirs in zip(document["targets"], released.manifest("1")["targets"], strict=True):
        assert ours["symbols"]
        assert (ours["packs"], ours["symbols"]) == (theirs["packs"], theirs["symbols"])


def test_the_store_looks_after_them(released, tmp_path):
    store = shutil.copytree(released / "dist/store", tmp_path / "store")
    (pack,) = released.manifest("1")["targets"][0]["symbols"]
    assert pack["path"] in (store / "app/1/index.html").read_text()
    assert pack["sha256"] in (store / "app/1/SHA256SUMS").read_text()
    released("gc", "--keep", "1", "--to", store)
    (store / "app" / pack["path"]).unlink()
    assert pack["path"] in released("verify", "--to", store, status=1).text


def test_a_file_that_was_built_without_debug_information_gets_a_warning(tmp_path):
    project = prebuilt(tmp_path, {"bin/app": ["int main() {}"]}, head=f"symbols: true\n{HEAD}")
    assert "no debug information for bin/app" in project("bundle", "--version", "1").stderr
