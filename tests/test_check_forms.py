"""`check` reads what users download, and lists what it does not read."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import sys
import zipfile

import lz4.frame
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from gpuship.archives import members
from gpuship.errors import ArchiveError, InputError
from kit.cuda_files import checked, errors, fatbin, needing, warnings, wheel
from kit.project import HEAD, Project, gpuship
from kit.releases import tar_of
from kit.tools import cc, run, small_program

SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c\0\4".ljust(32, b"\0")
COMPRESSORS = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "bz2": bz2.compress,
    "zst": zstandard.compress,
    "lz4": lz4.frame.compress,
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    needing(folder / "libp.so", "libabsent.so.1")
    cc(folder / "app", "int main() {}", "-s")
    tar_of(folder / "p.tar", ("lib/libp.so", (folder / "libp.so").read_bytes()))
    return folder


def zip_of(**files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def conda_package(made, tmp_path, depends):
    info = tar_of(tmp_path / "info.tar", ("info/index.json", json.dumps({"depends": depends}).encode()))
    parts = {"pkg-p-1-0.tar.zst": made / "p.tar", "info-p-1-0.tar.zst": info}
    (tmp_path / "p-1-0.conda").write_bytes(zip_of(**{x: zstandard.compress(y.read_bytes()) for x, y in parts.items()}))
    return tmp_path / "p-1-0.conda"


def debian_package(made, tmp_path, compression, depends):
    root = tmp_path / "root"
    (root / "DEBIAN").mkdir(parents=True)
    (root / "lib").mkdir()
    shutil.copy(made / "libp.so", root / "lib")
    control = "Package: p\nVersion: 1\nArchitecture: amd64\nMaintainer: p\nDescription: p\n"
    (root / "DEBIAN/control").write_text(control + depends)
    run(small_program("dpkg-deb", "dpkg"), f"-Z{compression}", "--build", root, tmp_path / "p.deb")
    return tmp_path / "p.deb"


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize(("name", "inside"), [("p.tar", "lib/libp.so"), ("libp.so", "libp.so")])
def test_compressed_tars_and_files_are_read(made, tmp_path, suffix, name, inside):
    path = tmp_path / f"{name}.{suffix}"
    path.write_bytes(COMPRESSORS[suffix]((made / name).read_bytes()))
    assert errors(checked(path)) == [("library-missing", inside)]
    assert errors(checked(tmp_path)) == [("library-missing", f"{path.name}/{inside}")]


def test_an_archive_is_known_by_its_bytes(made, tmp_path):
    (tmp_path / "payload.bin").write_bytes(zstandard.compress((made / "p.tar").read_bytes()))
    assert errors(checked(tmp_path)) == [("library-missing", "payload.bin/lib/libp.so")]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_that_follows_a_program_is_read(made, tmp_path, kind):
    as_zip = zip_of(**{"lib/libp.so": (made / "libp.so").read_bytes()})
    payload = as_zip if kind == "zip" else gzip.compress((made / "p.tar").read_bytes())
    (tmp_path / "app").write_bytes((made / "app").read_bytes() + payload)
    (tmp_path / "app").chmod(0o755)
    assert errors(checked(tmp_path / "app")) == [("library-missing", "app/lib/libp.so")]


def test_a_conda_package_leaves_libraries_to_its_dependencies_if_it_has_any(made, tmp_path):
    assert errors(checked(conda_package(made, tmp_path, []))) == [("library-missing", "lib/libp.so")]
    report = checked(conda_package(made, tmp_path, ["absent >=1"]))
    assert (errors(report), warnings(report)) == ([], [("library-from-dependency", "lib/libp.so")])


@pytest.mark.parametrize(("depends", "codes"), [("libstdcxx >=14", []), ("zlib", ["libstdcxx-too-new"])])
def test_a_conda_package_may_bring_its_own_libstdcxx(tmp_path, depends, codes):
    (tmp_path / "versions").write_text("CXXABI_1.3.15 { global: f; };")
    runtime = cc(tmp_path / "libstdc++.so.6", "void f(void) {}", f"-Wl,--version-script={tmp_path / 'versions'}")
    library = cc(tmp_path / "libp.so", "void f(void); void g(void) { f(); }", runtime)
    tar_of(tmp_path / "p.tar", ("lib/libp.so", library.read_bytes()))
    report = checked(conda_package(tmp_path, tmp_path, [depends]), "centos-7")
    assert [code for code, _ in errors(report)] == codes


@pytest.mark.parametrize(("compression", "depends"), [("xz", ""), ("zstd", ""), ("gzip", "Depends: libabsent1\n")])
def test_a_debian_package_is_read(made, tmp_path, compression, depends):
    (finding,) = checked(debian_package(made, tmp_path, compression, depends)).findings
    assert (finding.file, finding.is_error) == ("lib/libp.so", not depends)


def test_an_inner_archive_may_lean_on_the_files_around_it(made, tmp_path):
    shutil.copy(made / "p.tar", tmp_path)
    cc(tmp_path / "libabsent.so.1", "int f(void) { return 0; }")
    report = checked(tmp_path)
    assert (errors(report), warnings(report)) == ([], [("library-from-dependency", "p.tar/lib/libp.so")])


def test_a_wheels_own_archives_are_data(made, tmp_path):
    (tmp_path / "w").mkdir()
    shutil.copy(made / "p.tar", tmp_path / "w")
    (tmp_path / "w/broken.tar.gz").write_bytes(b"\x1f\x8b\x08 a test's input")
    (tmp_path / "w/empty.whl").touch()
    report = checked(wheel(tmp_path / "w"))
    assert errors(report) == []
    assert warnings(report) == [("library-missing", "p.tar/lib/libp.so"), ("not-read", "broken.tar.gz")]


@pytest.mark.parametrize(
    ("name", "content", "runs"),
    [
        ("p.7z", SEVEN_ZIP, None),
        ("p.bin", b"\xed\xab\xee\xdb\3\0", None),
        ("setup.msi", b"\xd0\xcf\x11\xe0", None),
        ("model.engine", b"ftrt\1\0\0\0", None),
        ("ui.wasm", b"\0asm\1\0\0\0", True),
    ],
)
def test_what_is_not_read_is_listed(made, tmp_path, name, content, runs):
    shutil.copy(made / "app", tmp_path)
    (tmp_path / name).write_bytes(content)
    report = checked(tmp_path, "debian-12")
    assert (report.not_read, warnings(report), report.answers[0].runs) == ((name,), [("not-read", name)], runs)
    with pytest.raises(InputError, match="does not read"):
        checked(tmp_path / name)


@pytest.mark.parametrize(
    ("appended", "words"),
    [
        (SEVEN_ZIP, "followed by a 7z archive"),
        (b"\0\0\0\0\xef\xbe\xad\xdeNullsoftInst", "an installer"),
        (b"\x01blibz.so.1\0MEI\x0c\x0b\x0a\x0b\x0e" + bytes(11) + b"\x0c", "PyInstaller"),
    ],
)
def test_a_program_with_more_inside_is_not_called_fine(made, tmp_path, appended, words):
    (tmp_path / "app").write_bytes((made / "app").read_bytes() + appended)
    (tmp_path / "app").chmod(0o755)
    said = gpuship("check", tmp_path / "app").stdout
    assert words in said and "No findings" not in said


def test_an_audit_stops_at_what_it_did_not_read_until_that_is_waived(made, tmp_path):
    config = HEAD + "parts: {app: {run: [cp, p.7z, ui.wasm, cut.zip, '{out}']}}\n"
    project = Project(tmp_path, {"matrix.yaml": config})
    for name, content in {"p.7z": SEVEN_ZIP, "ui.wasm": b"\0asm\1\0\0\0", "cut.zip": zip_of(a="a")[:-9]}.items():
        (project / name).write_bytes(content)
    found = [(each["file"], each["severity"]) for each in project.json("audit", status=1)["findings"]]
    assert sorted(found) == [("cut.zip", "error"), ("p.7z", "error"), ("ui.wasm", "warning")]
    project.write({"matrix.yaml": config + "allow: [{code: not-read, file: '*', reason: only data}]"})
    assert project.json("audit")["findings"] == []


def test_an_audit_holds_a_wheel_inside_the_release_to_the_promise_and_its_tag(tmp_path):
    project = Project(tmp_path / "p", {"matrix.yaml": HEAD + "parts: {app: {run: [sh, -c, 'cp *.whl $0', '{out}']}}\n"})
    code = "#include <unistd.h>\nint f(void); int g(char *b) { return f() + getentropy(b, 1); }"
    needing(tmp_path / "w/m.so", "libdep.so", code=code)
    name = shutil.copy(wheel(tmp_path / "w", "py3-none-manylinux2014_x86_64"), project.folder).rpartition("/")[2]
    found = {(each["code"], each["file"]) for each in project.json("audit", status=1)["findings"]}
    assert found == {("library-missing", f"{name}/m.so"), ("glibc-too-new", f"{name}/m.so")}


def test_the_limits_hold_for_compressed_files_and_packages(made, tmp_path, monkeypatch):
    nested = (made / "libp.so").read_bytes()
    for _ in range(4):
        nested = zstandard.compress(nested)
    (tmp_path / "deep.zst").write_bytes(nested)
    assert "nested more than 3" in checked(tmp_path / "deep.zst").findings[0].message
    monkeypatch.setattr(members, "MAX_BYTES", 10_000)
    (tmp_path / "large.gz").write_bytes(gzip.compress((made / "libp.so").read_bytes() + bytes(20_000)))
    for path in (tmp_path / "large.gz", conda_package(made, tmp_path, [])):
        with pytest.raises(ArchiveError, match="past the limit"):
            checked(path)


@pytest.fixture(scope="module")
def packages(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    (folder / "p.tar.zst").write_bytes(zstandard.compress((made / "p.tar").read_bytes()))
    return [folder / "p.tar.zst", conda_package(made, folder, []), debian_package(made, folder, "none", "")]


@given(st.integers(0, 2), st.lists(st.tuples(st.integers(-300, 1500), st.integers(0, 255)), max_size=4), st.data())
def test_a_damaged_package_is_read_or_refused_by_name(made, packages, which, edits, data):
    name, whole = packages[which].name, packages[which].read_bytes()
    damaged = bytearray(whole[: data.draw(st.just(None) | st.integers(1, len(whole)))])
    for at, byte in edits:
        damaged[at % len(damaged)] = byte
    (made / f"damaged-{name}").write_bytes(damaged)
    try:
        report = checked(made / f"damaged-{name}")
    except InputError as error:
        assert damaged != whole and name in error.message
    else:
        is_empty_library = damaged == b"!<arch>\n"
        assert edits or is_empty_library or ("library-missing", "lib/libp.so") in errors(report)


@pytest.mark.parametrize("form", ["tar", "tar.gz", "zip"])
@pytest.mark.parametrize("lines", [1, 5000])
def test_the_archive_after_a_script_is_read(made, tmp_path, form, lines):
    tar = (made / "p.tar").read_bytes()
    library = (made / "libp.so").read_bytes()
    payload = {"tar": tar, "tar.gz": gzip.compress(tar), "zip": zip_of(**{"lib/libp.so": library})}[form]
    (tmp_path / "setup").write_bytes(b"#!/bin/sh\n" + b"exit\n" * lines + payload)
    outer = tar_of(tmp_path / "outer.tar", ("setup", (tmp_path / "setup").read_bytes()))
    assert errors(checked(tmp_path / "setup")) == [("library-missing", "lib/libp.so")]
    assert errors(checked(outer)) == [("library-missing", "setup/lib/libp.so")]


@pytest.mark.parametrize("content", [b"#!/bin/sh\nexit\n\x01\0own", b"\xedCN\x7f\x01", bytes(64) + fatbin("90")])
def test_code_in_a_wrapping_of_its_own_is_listed_as_not_read(tmp_path, content):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/kernels").write_bytes(content)
    (tmp_path / "in/script").write_text("#!/bin/sh\n# Makes archives with Makeself.\n")
    packed = tar_of(tmp_path / "p.tar", ("kernels", content))
    assert checked(tmp_path / "in").not_read == checked(packed).not_read == ("kernels",)


@pytest.mark.parametrize("text", ["version https://git-lfs.github.com/spec/v1\n", "<!DOCTYPE html>\n"])
def test_what_a_failed_fetch_leaves_in_a_librarys_place(tmp_path, text):
    for name in ("libbackend.so.1", "notes.txt"):
        (tmp_path / name).write_text(text)
    assert errors(checked(tmp_path)) == [("corrupt-binary", "libbackend.so.1")]


def test_a_lone_library_is_checked_without_the_imports_of_other_tasks(tmp_path):
    """Imports are most of the time that a check takes."""
    cc(tmp_path / "libp.so", "int p(void) { return 1; }", "-shared", "-fPIC")
    watched = "import sys; from gpuship.cli.program import run; run(sys.argv[1:]); print(*sys.modules)"
    modules = set(run(sys.executable, "-c", watched, "check", tmp_path / "libp.so").stdout.splitlines()[-1].split())
    assert "gpuship.binaries.elf.reader" in modules
    assert not modules & {"datetime", "subprocess", "uuid", "gpuship.records.settings", "gpuship.work.lifetime"}
