"""Only the adapters ask which OS or GPU vendor something is. Everything else asks them."""

import ast
import fnmatch
import re

import pytest

from kit.tools import ROOT

PACKAGE = ROOT / "pipeline/gpuship"
NAME = re.compile(r"(?i)(linux|windows|win|nt|posix|darwin|macos|cuda|nvidia|vulkan|rocm|hip)([-_.\d].*)?")
CLOSED_SETS = ("Os", "Vendor")
TEXT_TESTS = ("startswith", "endswith")
# Each of these is the one place for an OS or a vendor, or the table that chooses among them.
ADAPTERS = (
    "audit/cuda.py",
    "build/observing/*",
    "compat/libraries.py",
    "host/linux.py",
    "host/native.py",
    "host/windows.py",
    "smoke/room/*",
    "smoke/runners/*",
    "toolchains/clang_cuda.py",
    "toolchains/cuda.py",
    "toolchains/nvcc_front/*",
    "work/keeper.py",
    "work/process_tree.py",
)
EXCEPTIONS = {
    "build/checked_cache.py": "It starts for each compile, so it imports nothing of gpuship.",
    "build/launcher.py": "It starts for each compile, so it imports nothing of gpuship. Windows has no exec.",
    "matrix/survey/project.py": "It reads the names of a project's options.",
    "smoke/gpus/vulkan_script.py": "A script that also runs in a room, where there is no gpuship to import.",
    "smoke/loading/opener.py": "A script for the target's Python, which has no gpuship to import.",
    "work/docker.py": "It reads Docker's word for the daemon's OS, which is no target's.",
}


def names_one(node):
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(map(names_one, node.elts))
    if isinstance(node, ast.Attribute):
        return isinstance(node.value, ast.Name) and node.value.id in CLOSED_SETS
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(NAME.fullmatch(node.value))


def compared(node):
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.MatchValue):
        return [node.value]
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in TEXT_TESTS:
        return node.args
    return []


def comparisons(source):
    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if any(map(names_one, compared(node)))]


FOUND = {
    path.relative_to(PACKAGE).as_posix(): found
    for path in sorted(PACKAGE.rglob("*.py"))
    if (found := comparisons(path.read_text("utf-8")))
}


def test_no_other_module_compares_with_the_name_of_an_os_or_a_vendor():
    allowed = [name for pattern in (*ADAPTERS, *EXCEPTIONS) for name in fnmatch.filter(FOUND, pattern)]
    assert {name: found for name, found in FOUND.items() if name not in allowed} == {}


def test_the_lists_name_only_modules_that_need_it():
    assert [pattern for pattern in (*ADAPTERS, *EXCEPTIONS) if not fnmatch.filter(FOUND, pattern)] == []


@pytest.mark.parametrize(
    "code",
    [
        'target.os == "windows"',
        "Os.LINUX is not platform.os",
        'sys.platform in ("win32", "cygwin")',
        "gpu.vendor != Vendor.NVIDIA",
        'toolkit.startswith("cuda-")',
        'match os:\n  case "linux": pass',
    ],
)
def test_each_way_to_compare_is_seen(code):
    assert comparisons(code)
