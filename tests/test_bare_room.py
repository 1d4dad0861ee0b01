"""Tests see what the promised machine has, and nothing of the builder."""

import itertools
import os
import sys

import pytest

from gpuship.host.files import cache_home
from kit.project import CMAKE, CONFIG, HEAD, Project, evidence_of
from kit.scripted import NO_ROOM, SH, assert_outcomes, outcomes, prebuilt, scripted
from kit.servers import Files, serving, serving_folder
from kit.tools import cc, conda

pytestmark = pytest.mark.usefixtures("room")
STARTS = {"name": "starts", "run": ["bin/app"]}
READS_ITS_DATA = """
#include <stdio.h>
int main(void) { return fopen(DATA "/blur.glsl", "r") ? puts("app") < 0 : 1; }
"""
BAKES_A_PATH = CMAKE + 'target_compile_definitions(app PRIVATE DATA="PLACE")\ninstall(FILES blur.glsl TYPE DATA)\n'
GLIBC = """
#include <gnu/libc-version.h>
#include <stdio.h>
int main(void) { printf("glibc %s.", gnu_get_libc_version()); }
"""
ORDINARY = r"""
#include <iconv.h>
#include <locale.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
static void* ends(void* unused) { pthread_exit(unused); }
#define HAS(what) if (!(what)) return puts("lacks " #what);
int main(void) {
    pthread_t thread;
    struct addrinfo* found;
    HAS(!pthread_create(&thread, 0, ends, 0) && !pthread_join(thread, 0))
    HAS(setlocale(LC_ALL, ""))
    HAS(iconv_open("UTF-16LE", "UTF-8") != (iconv_t)-1)
    HAS(!getaddrinfo("localhost", "80", 0, &found))
    HAS(getpwuid(getuid()))
    HAS(tmpfile())
    HAS(shm_open("/segment", O_CREAT | O_RDWR, 0600) >= 0)
    HAS(fopen("/dev/urandom", "r") && fopen("/proc/self/exe", "r") && fopen("/dev/ptmx", "r+"))
    HAS(fopen("/sys/devices/system/cpu/online", "r"))
    HAS(!system("ls / | sort | grep -q usr"))
    HAS(zlibVersion())
}
"""


def opens(library):
    says_why = "puts(dlerror());" * ("lzma" in library)
    body = f'if (dlopen("{library}", RTLD_NOW)) return 0; {says_why} return 1;'
    return f"#include <dlfcn.h>\n#include <stdio.h>\nint main(void) {{ {body} }}", "-ldl"


def assert_explained(said, missed):
    assert "fails in a bare room and passes on the host" in said
    assert missed in said.partition("The room has no")[2].splitlines()[0]
    assert "Ship it" in said and "`bare: false`" in said


@pytest.mark.parametrize("place", ["${CMAKE_INSTALL_PREFIX}/share", "${CMAKE_SOURCE_DIR}"], ids=["prefix", "source"])
@pytest.mark.parametrize("matrix", ["{os: linux}", "{arch: aarch64}", "{os: windows}"])
def test_data_that_is_found_on_the_builder_stops_the_release(tmp_path, place, matrix):
    config = CONFIG.replace("{os: [linux], toolkit: [cpu]}", matrix)
    files = {"main.c": READS_ITS_DATA, "blur.glsl": "", "CMakeLists.txt": BAKES_A_PATH.replace("PLACE", place)}
    project = Project(tmp_path, files | {"matrix.yaml": config})
    assert_explained(project("release", status=1).stderr, "/blur.glsl")

    project.edit("matrix.yaml", "expect: app", "expect: app, bare: false")
    said = project("release", "--version", "1").stdout
    assert "1 on the host" in said and "ran on the host as it is, as `bare: false` asks" in said
    assert not any(each["bare"] for each in project.manifest("1")["targets"][0]["evidence"])


@pytest.mark.parametrize("toolchains", ["fetch", "system"])
@pytest.mark.parametrize("library", ["libselinux.so.1", "liblzma.so.5"])
def test_a_library_of_the_builder_is_out_of_reach_unless_promised(tmp_path, toolchains, library):
    """The room's own utilities use the first. The program says why the second did not open."""
    project = prebuilt(tmp_path, {"bin/app": opens(library)}, [STARTS], f"{HEAD}toolchains: {toolchains}\n")
    compilers = tmp_path / "dist/compilers"
    compilers.mkdir(parents=True)
    for name in ("gcc", "g++"):
        (compilers / name).symlink_to(
            next(conda("gxx_impl_linux-64=13", "sysroot_linux-64=2.28").glob(f"bin/*-{name}"))
        )
    env = {"PATH": f"{compilers}:{os.environ['PATH']}"}
    assert_explained(project("release", status=1, env=env).stderr, library)
    project.edit("matrix.yaml", "parts:", f"supports: {{provides: [{library}]}}\nparts:")
    assert evidence_of(project.json("release", env=env))["starts", ""]["bare"]


def test_python_lends_no_library_to_what_it_opens(tmp_path):
    code = '#include <dlfcn.h>\nint has_openmp(void) { return !!dlopen("libgomp.so.1", RTLD_NOW); }'
    asks = "import ctypes, ssl, sys; print('found', ctypes.CDLL(sys.argv[1]).has_openmp())"
    test = {"name": "asks", "run": ["{python}", "-c", asks, "{root}/lib/liba.so"], "expect": "found 0"}
    assert outcomes(prebuilt(tmp_path, {"lib/liba.so": (code, "-ldl")}, [test]).json("smoke")) == {"asks": "native"}


def test_a_missed_path_is_named_whole_whatever_is_in_it_or_around_it(tmp_path):
    names = ["data set/weights", "data (1)/a, b", "data(v2)/50%; c:d"]
    messages = ["{}", "{} was not found", "(/no/such, {}): failed", "No file {}."]
    (tmp_path / "data").mkdir()
    for name in names:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    cases = {f"reads{number}": case for number, case in enumerate(itertools.product(names, messages))}
    tests = {}
    for test, (name, message) in cases.items():
        tests[test] = (f"echo '{message.format(tmp_path / name)}'; test -e '{tmp_path / name}'", {})
    found = outcomes(scripted(tmp_path / "project", HEAD + SH, tests).json("smoke", status=1))
    for test, (name, _) in cases.items():
        assert f"The room has no {tmp_path / name}." in found[test]


def test_the_room_has_nothing_of_the_builder(tmp_path):
    absent = {"checkout": tmp_path, "toolchains": cache_home(), "python": sys.executable, "perl": "/usr/bin/perl"}
    tests = {name: (f"! test -e '{path}'", {}) for name, path in absent.items()}
    tests["program"] = ("getopt -o a -- -a", {})
    tests["argument"] = ('test -e "$1"', {"run": ["bin/argument", f"{tmp_path}/main.c"]})
    tests["writes"] = ("! touch /usr/lib/x /etc/x /x", {})
    tests["user"] = (f"test $(id -u) = {os.getuid()}", {})
    found = outcomes(scripted(tmp_path, HEAD + SH, tests).json("smoke", status=1))
    assert "The room has no /usr/bin/getopt." in found.pop("program")
    assert f"The room has no {tmp_path}/main.c." in found.pop("argument")
    assert set(found.values()) == {"native"}


@pytest.mark.parametrize(("promise", "found"), [("2.17", "2.17"), ("2.28", "2.28"), ("2.31", "2.34")])
def test_the_room_has_the_promised_glibc_and_a_python_for_it(tmp_path, promise, found):
    python = {
        "name": "python",
        "run": ["{python}", "-c", "import ctypes, os; print(os.confstr('CS_GNU_LIBC_VERSION'))"],
    }
    tests = [STARTS | {"expect": f"glibc {found}."}, python | {"expect": f"glibc {found}"}]
    project = prebuilt(tmp_path, {"bin/app": (GLIBC,)}, tests, f"{HEAD}supports: {{glibc: {promise}}}\n")
    evidence = evidence_of(project.json("smoke"))
    assert evidence["starts", ""]["glibc"] == evidence["python", ""]["glibc"] == found
    assert bool(evidence["starts", ""]["notes"]) == (promise != found)


def test_an_ordinary_program_finds_what_every_machine_has(tmp_path):
    zlib = conda("zlib")
    flags = ["-pthread", "-lrt", f"-I{zlib}/include", f"-L{zlib}/lib", "-lz"]
    evidence = evidence_of(prebuilt(tmp_path, {"bin/app": (ORDINARY, *flags)}, [STARTS]).json("release"))
    assert all(each["passed"] and each["bare"] for each in evidence.values()), evidence


def test_the_network_and_the_certificates_stay(tmp_path):
    paths = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
    tests = {f"bundle{n}": (f"grep -q 'BEGIN CERTIFICATE' {path}", {}) for n, path in enumerate(paths)}
    with serving_folder(tmp_path) as url:
        fetch = ["{python}", "-c", f"import urllib.request as r; r.urlopen('{url}')"]
        trusts = ["{python}", "-c", "import ssl; assert ssl.create_default_context().get_ca_certs()"]
        tests |= {"network": ("", {"run": fetch}), "python": ("", {"run": trusts})}
        found = outcomes(scripted(tmp_path, HEAD + SH, tests).json("smoke"))
    assert set(found.values()) == {"native"}


def smoke_with_one_failure(folder, failing_run, status):
    """A server counts the runs of the test, and fails one of them."""
    runs = itertools.count(1)

    class FailsOnce(Files):
        def do_GET(self):
            self.send_response(503 if next(runs) == failing_run else 200)
            self.end_headers()

    with serving(FailsOnce) as url:
        port = url.rpartition(":")[2]
        asks = f"""bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; printf "GET / HTTP/1.0\\n\\n" >&3; cat <&3'"""
        project = scripted(folder, HEAD + SH, {"t": (asks, {"expect": "200 OK"})})
        return evidence_of(project.json("smoke", "--version", "1", status=status))


def test_a_failure_that_does_not_come_again_stops_the_release_but_is_not_blamed_on_the_room(tmp_path):
    evidence = smoke_with_one_failure(tmp_path, failing_run=1, status=1)["t", ""]
    assert "fails only now and then" in evidence["reason"]
    assert "Ship it" not in evidence["remedy"]


def test_a_failure_that_does_not_come_again_is_not_blamed_on_the_oldest_cpu(tmp_path):
    evidence = smoke_with_one_failure(tmp_path, failing_run=2, status=0)["t", "x86-64-v2 CPU"]
    assert evidence["kind"] == "not-run"
    assert "only now and then" in evidence["reason"]


def test_with_no_room_tests_run_on_the_host_and_say_so(project):
    said = project("release", "--version", "1", after=NO_ROOM).stdout
    assert "1 native; 1 on the host" in said and "since this machine refuses to make a bare room" in said
    evidence = project.manifest("1")["targets"][0]["evidence"]
    assert [(each["passed"], each["bare"]) for each in evidence] == [(True, False)] * 2
    assert "children not held to the promised CPU" in evidence[1]["notes"][1]
    assert "no: this machine refuses" in project("doctor", after=NO_ROOM).stdout

    assert project.stages("smoke", "--version", "1", after=NO_ROOM) == {}
    assert evidence_of(project.json("smoke", "--version", "1"))["starts", ""]["bare"]


def test_with_no_network_the_room_has_this_machines_glibc_and_python(tmp_path):
    python = {"name": "python", "run": ["{python}", "-c", "import ctypes, ssl, zlib"]}
    checkout = {"name": "checkout", "run": ["{python}", "-c", f"import os; assert not os.path.exists('{tmp_path}')"]}
    project = prebuilt(tmp_path / "p", {"bin/app": (GLIBC,)}, [STARTS, python, checkout])
    cc(project / "tree/lib/liba.so", "int a;")
    project("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    offline = {"GPUSHIP_CACHE": str(tmp_path / "empty"), "HTTPS_PROXY": "http://127.0.0.1:9"}
    document = project.json("smoke", "--version", "1", "--load", tmp_path / "packs.tar", env=offline)
    assert_outcomes(outcomes(document), dict.fromkeys(["starts", "python", "checkout"], "native"))
    loading = evidence_of(document)["loading lib/liba.so", "library check"]
    assert loading["passed"] and loading["bare"] and "glibc 2.28 for x86_64 could not be fetched" in loading["notes"][0]
