"""The globs of `files` and `ship`."""

import pytest

from gpuship.work.globs import glob_pattern

FILES = (".hidden", "a.so", "b.dll", "bin/app", "lib/a.so", "lib/a.so.1", "lib/deep/b.so", "lib64/c.so", "x{y")


@pytest.mark.parametrize(
    ("glob", "matches"),
    [
        ("*", ".hidden a.so b.dll x{y"),
        ("*.{so,dll}", "a.so b.dll"),
        ("*.{so}", "a.so"),
        ("**/*.so", "a.so lib/a.so lib/deep/b.so lib64/c.so"),
        ("**.so", "a.so lib/a.so lib/deep/b.so lib64/c.so"),
        ("lib**", "lib/a.so lib/a.so.1 lib/deep/b.so lib64/c.so"),
        ("./lib/*", "lib/a.so lib/a.so.1"),
        ("lib", "lib/a.so lib/a.so.1 lib/deep/b.so"),
        ("{bin,lib/deep}", "bin/app lib/deep/b.so"),
        ("lib/a.so.[0-9]", "lib/a.so.1"),
        ("[!a].???", "b.dll"),
        ("A.SO", ""),
        ("x{y", "x{y"),
    ],
)
def test_what_a_glob_matches(glob, matches):
    assert list(filter(glob_pattern(glob).match, FILES)) == matches.split()
