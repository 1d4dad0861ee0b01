"""Reproducible packs, and archives and binaries that are damaged or hostile."""

import errno
import os
import random
import subprocess
import sys
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuship.archives import members
from gpuship.archives.pack import listing, pack
from gpuship.archives.unpack import unpack
from gpuship.audit.check import check
from gpuship.errors import ArchiveError, InputError
from kit.project import gpuship
from kit.releases import tar_of
from kit.tools import cc, run, small_program


@pytest.mark.parametrize(("kind", "plain"), [(".tar.gz", ["tar", "xf"]), (".zip", ["unzip", "-q"])])
def test_the_same_files_give_the_same_bytes(tmp_path, kind, plain):
    plain = [small_program(plain[0], plain[0]), *plain[1:]]
    source, out = tmp_path / "source", tmp_path / "out"
    for folder in (source / "bin", out):
        folder.mkdir(parents=True)
    large = bytes(random.Random(1).choices(b"abcd", k=3 << 20))
    (source / "bin/Ünï 模型.exe").write_bytes(large)
    (source / "bin/Ünï 模型.exe").chmod(0o700)
    (source / "empty").touch()
    (source / "link").symlink_to("empty")
    pack(listing(source), tmp_path / "one", kind, threads=1)
    os.utime(source / "empty", (1, 1))
    pack(dict(reversed(listing(source).items())), tmp_path / "many", kind, threads=5)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "many").read_bytes()
    run(*plain, tmp_path / "one", cwd=out, env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert (out / "bin/Ünï 模型.exe").read_bytes() == large
    assert os.access(out / "bin/Ünï 模型.exe", os.X_OK)
    assert (out / "link").is_symlink() == (kind == ".tar.gz")


@pytest.mark.parametrize(
    "entries",
    [
        [("../outside", b"x")],
        [("{tmp}/outside", b"x")],
        [("a\\..\\..\\outside", b"x")],
        [("link", (tarfile.SYMTYPE, "..")), ("link/outside", b"x")],
        [("a", (tarfile.SYMTYPE, "..")), ("a/outside", (tarfile.SYMTYPE, "x"))],
        [("d/up", (tarfile.SYMTYPE, "..")), ("far", (tarfile.SYMTYPE, "d/up/.."))],
        [("copy", (tarfile.LNKTYPE, "../secret"))],
    ],
)
def test_no_member_is_written_outside(tmp_path, entries):
    archive = tar_of(tmp_path / "a.tar", *((name.format(tmp=tmp_path), content) for name, content in entries))
    with pytest.raises(ArchiveError, match=r"a\.tar"):
        unpack(archive, tmp_path / "into")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "into"]


def test_limits(tmp_path, monkeypatch):
    huge = tarfile.TarInfo("huge")
    huge.size = 100 << 30
    (tmp_path / "huge.tar").write_bytes(huge.tobuf())
    assert "64 GiB" in gpuship("check", tmp_path / "huge.tar", status=2).stderr
    inner = b""
    for _ in range(5):
        inner = tar_of(tmp_path / "nested.tar", ("inner.tar", inner)).read_bytes()
    assert "nested more than 3" in gpuship("check", tmp_path / "nested.tar", status=2).stderr
    monkeypatch.setattr(members, "MAX_MEMBERS", 2)
    with pytest.raises(ArchiveError, match="members"):
        check(tar_of(tmp_path / "many.tar", ("a", b""), ("b", b""), ("c", b"")), [])


def test_an_archive_in_an_archive_is_checked(tmp_path):
    inner = tar_of(tmp_path / "inner.tar", ("app", cc(tmp_path / "app", "int main() {}").read_bytes()))
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w") as outer:
        outer.write(inner, "inner.tar")
    assert [(f.code, f.file) for f in check(tmp_path / "artifact.zip", []).findings] == [
        ("not-executable", "inner.tar/app")
    ]


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specimens")
    files = {name: cc(folder / name, "int main() {}", "-s") for name in ("app", "app.exe")}
    for kind in (".tar.gz", ".zip"):
        pack(files, folder / f"a{kind}", kind)
    return folder


@pytest.mark.parametrize("name", ["app", "app.exe", "a.tar.gz", "a.zip"])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.95])
def test_a_truncated_file_is_named(specimens, tmp_path, name, kept):
    data = (specimens / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * kept)])
    try:
        assert [(each.code, each.file) for each in check(tmp_path / name, []).findings][:1] == [
            ("corrupt-binary", name)
        ]
    except ArchiveError as error:
        assert name in error.message


@given(
    st.sampled_from(["app", "app.exe", "a.tar.gz", "a.zip"]),
    st.lists(st.tuples(st.integers(-400, 2500), st.integers(0, 255)), max_size=6),
)
def test_damage_never_crashes_check(specimens, name, edits):
    data, damaged = bytearray((specimens / name).read_bytes()), specimens / f"damaged-{name}"
    for at, byte in edits:
        data[at] = byte
    damaged.write_bytes(data)
    try:
        assert all(finding.remedy for finding in check(damaged, []).findings)
    except InputError as error:
        assert damaged.name in error.message


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [("app", "elftools", "pyelftools"), ("app.exe", "pefile", "pefile"), ("a.zip", "elftools", "pyelftools")],
)
def test_a_missing_parser_is_not_blamed_on_the_file(specimens, name, module, package):
    without_module = f"import sys; sys.modules[{module!r}] = None; from gpuship.cli import main; main()"
    command = [sys.executable, "-c", without_module, "check", specimens / name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert f"the Python package {package} does not load" in result.stderr
    assert "corrupt-binary" not in result.stdout + result.stderr


@pytest.mark.parametrize("name", ["app", "a.tar.gz"])
@pytest.mark.parametrize(
    ("failure", "words"),
    [(MemoryError(), "ran out of memory"), (OSError(errno.EIO, "Input/output error"), "Input/output error")],
)
def test_a_failure_of_this_machine_is_not_blamed_on_the_file(specimens, monkeypatch, name, failure, words):
    def fail(stream):
        raise failure

    monkeypatch.setattr("gpuship.binaries.elf.reader.ELFFile", fail)
    with pytest.raises(InputError, match=words) as raised:
        check(specimens / name, [])
    assert raised.value.__cause__ is failure


def test_a_damaged_inner_archive_is_called_by_its_own_name(specimens, tmp_path):
    cut_short = (specimens / "a.tar.gz").read_bytes()[:-100]
    with pytest.raises(ArchiveError, match=r"^dist/inner\.tar\.gz is not a sound"):
        check(tar_of(tmp_path / "outer.tar", ("dist/inner.tar.gz", cut_short)), [])
