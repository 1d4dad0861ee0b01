"""No shipped file looks for anything in the builder's folders, or the release says that it does."""

import os
import shutil

import pytest

import gpuship
from gpuship.toolchains.toolbox import toolchains_folder
from kit.downloads import certificate, serving_tls
from kit.project import HEAD, Project
from kit.scripted import prebuilt
from kit.tools import run

CLIENT = r"""
#include <curl/curl.h>
#include <openssl/pem.h>
#include <string.h>
int main(int count, char** words) {
  X509* certificate = PEM_read_bio_X509(BIO_new_file(words[1], "r"), 0, 0, 0);
  if (count == 2) return !printf("%08lx.0", X509_subject_name_hash(certificate));
  X509_STORE* store = X509_STORE_new();
  X509_STORE_set_default_paths(store);
  X509_STORE_CTX* context = X509_STORE_CTX_new();
  X509_STORE_CTX_init(context, store, certificate, 0);
  if (X509_verify_cert(context) == 1) printf("openssl ");
  CURL* curl = curl_easy_init();
  curl_easy_setopt(curl, CURLOPT_URL, words[2]);
  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  if (count == 4) curl_easy_setopt(curl, CURLOPT_CAINFO, words[3]);
  if (curl_easy_perform(curl) == CURLE_OK) printf("curl");
}
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    config = HEAD + "parts: {app: {libs: [libcurl, openssl]}}"
    project = Project(tmp_path_factory.mktemp("client"), {"main.c": CLIENT, "matrix.yaml": config})
    project.edit("CMakeLists.txt", "install(", "target_link_libraries(app curl crypto)\ninstall(")
    assert project.json("release", "--version", "1")["findings"] == []
    return gpuship.install(project / "dist/store/app", project / "dist/installed", machine="os=linux,gpu=none").path


def test_nothing_from_libs_names_the_cache(client):
    cache = os.fsencode(toolchains_folder())
    assert [file.name for file in client.rglob("*") if file.is_file() and cache in file.read_bytes()] == []


def test_openssl_and_curl_trust_what_the_machine_does(client, tmp_path, room):
    pem, other = certificate(tmp_path / "ca.pem"), certificate(tmp_path / "other.pem")
    hashed = run(client / "bin/app", pem).stdout

    def trusted_by(machine, files, *arguments, **env):
        etc = tmp_path / machine
        etc.mkdir()
        for name in files:
            (etc / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(pem, etc / name)
        with_etc = [shutil.which("unshare"), "-Urm", "/bin/sh", "-ec", '/bin/mount --bind "$0" /etc; exec "$@"', etc]
        return run(*with_etc, client / "bin/app", pem, address, *arguments, env=env).stdout.split()

    both = ["openssl", "curl"]
    with serving_tls(tmp_path, pem) as address:
        assert trusted_by("debian-or-arch", ["ssl/certs/ca-certificates.crt", f"ssl/certs/{hashed}"]) == both
        assert trusted_by("rhel", ["pki/tls/cert.pem", "ssl/certs/ca-bundle.crt"]) == both
        assert trusted_by("suse", ["ssl/ca-bundle.pem", f"ssl/certs/{hashed}"]) == both
        assert trusted_by("bare", []) == []
        assert trusted_by("variable", [], SSL_CERT_FILE=str(pem)) == both
        assert trusted_by("variable-wins", ["pki/tls/cert.pem"], SSL_CERT_FILE=str(other)) == []
        assert trusted_by("the-programs-file", [], pem) == ["curl"]
        assert trusted_by("only-the-programs-file", ["pki/tls/cert.pem"], other) == ["openssl"]


PATHS = """
cmake_minimum_required(VERSION 3.24)
project(app C)
function(program name code)
  file(WRITE ${CMAKE_BINARY_DIR}/${name}.c "#include <stdio.h>\\n${code}\\nint main() { puts(text); }")
  add_executable(${name} ${CMAKE_BINARY_DIR}/${name}.c)
  install(TARGETS ${name})
endfunction()
program(installed "char text[] = \\"${CMAKE_INSTALL_PREFIX}/share/app\\";")
program(source "const char* text = \\"cannot open ${CMAKE_SOURCE_DIR}/matrix.yaml\\";")
program(spaced "const char* text = \\"${CMAKE_SOURCE_DIR}/shared data (1)/a, b.txt: %s\\";")
program(spaced_file "const char* text = \\"${CMAKE_SOURCE_DIR}/old code/a.c:12: failed\\";")
program(waived "const char* text = \\"${CMAKE_BINARY_DIR}\\";")
program(file "const char* text = \\"${CMAKE_SOURCE_DIR}/main.c:12: failed\\";")
program(flags "const char* text = \\"${CMAKE_C_COMPILER} -I${CMAKE_BINARY_DIR}\\";")
program(compiler "const char* text = \\"built by ${CMAKE_C_COMPILER}\\";")
program(neighbour "const char* text = \\"${CMAKE_SOURCE_DIR}-data/x\\";")
function(text name content)
  file(WRITE ${CMAKE_BINARY_DIR}/${name} ${content})
  install(FILES ${CMAKE_BINARY_DIR}/${name} DESTINATION lib/pkgconfig)
endfunction()
text(start.sh "exec ${CMAKE_INSTALL_PREFIX}/bin/source")
text(comment.sh "# made in ${CMAKE_BINARY_DIR}")
text(app.pc "prefix=${CMAKE_INSTALL_PREFIX}")
"""


def test_the_builders_folders_are_a_finding_unless_they_only_tell_of_the_build(tmp_path):
    config = HEAD + "parts: {app: {strip: false, env: {CFLAGS: -g}}}\n"
    config += "allow: [{code: builder-path, file: waived, reason: it is only printed}]\n"
    files = {"shared data (1)/a, b.txt": "", "old code/a.c": "", "old/notes": ""}
    project = Project(tmp_path, files | {"CMakeLists.txt": PATHS, "matrix.yaml": config})
    findings = project.json("release", "--version", "1")["findings"]
    assert {(each["code"], each["severity"]) for each in findings} == {("builder-path", "warning")}
    warned_of = {each["file"] for each in findings}
    assert warned_of == {"bin/installed", "bin/source", "bin/spaced", "lib/pkgconfig/start.sh"}
    into = gpuship.install(project / "dist/store/app", project / "dist/installed", machine="os=linux,gpu=none")
    assert (into / "lib/pkgconfig/app.pc").read_text() == "prefix=${pcfiledir}/../.."


def test_each_entry_of_loads_ships_or_gets_a_word(tmp_path):
    project = prebuilt(tmp_path, {"lib/libplugin.so": ["int f;"]})
    loads = "libplugin.so, libgomp.so.1, libcuda.so.1, libX11.so.6, libtheirs.so.1, helper.dll"
    project.edit(
        "matrix.yaml", "parts: {app: {", f"supports: {{provides: [libtheirs]}}\nparts: {{app: {{loads: [{loads}], "
    )
    said = " ".join(project("bundle", "--version", "1").stderr.split())
    assert list(project.folder.glob("dist/packs/*/libgomp-*"))
    assert "libplugin" not in said and "libgomp" not in said
    assert "libcuda.so.1, which is not shipped, since it comes with the GPU's driver" in said
    assert "libX11.so.6, which is not shipped, since every promised machine has it" in said
    assert "libtheirs.so.1, which is not shipped, since `provides`" in said
    assert "loads helper.dll in none of its targets" in said


def test_a_dll_with_so_in_its_name_is_not_taken_for_linuxs(tmp_path):
    project = prebuilt(tmp_path, {"bin/app.exe": ["int main() {}"]}, head=HEAD.replace("linux", "windows"))
    project.edit("matrix.yaml", "{app: {", "{app: {loads: [Fast.Solver.dll], ")
    assert "loads Fast.Solver.dll, which its toolchain" in project("bundle", "--version", "1", status=None).stderr
