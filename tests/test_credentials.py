"""Credentials in an address work, go to their own server only, and are never shown or kept."""

import base64
import hashlib
import sys
import urllib.parse

import pytest

import gpuship
from gpuship.errors import DownloadError, GpushipError, InputError
from gpuship.host.download import cached_download
from gpuship.installer.origin import Origin
from gpuship.records.text import without_credentials
from kit.downloads import Answering, make_store
from kit.servers import Files, serving, serving_folder
from kit.tools import minisign_keys, run

PASSWORDS = ["hunter2", "hun@ter2", "hun/ter2", "hun#ter2", "hun?ter2", "hun:ter2", "hun ter2", "h@u/n#t?e:r'2"]
PASSWORDS += ["12/hunter2", "hun%40ter2", "[hunter2", "hünter2", "hunter2/", "hunter2=="]


@pytest.mark.parametrize("password", [*PASSWORDS, "hun@a.bc/ter2"])
@pytest.mark.parametrize("scheme", ["https://", "ftp://", "git+ssh://", "HTTP://", "htps://", "https:/", "https//"])
def test_a_password_is_taken_out_of_a_text(scheme: str, password: str) -> None:
    text = f"Cannot use '{scheme}me:{password}@example.com:8443/app'. Ask me@example.com."
    assert without_credentials(text) == f"Cannot use '{scheme}example.com:8443/app'. Ask me@example.com."


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://hunter2@example.com/app", "https://example.com/app"),
        ("https://hun/ter2@example.com/app", "https://example.com/app"),
        ("s3://KEY:hun/ter2@bucket/app", "s3://bucket/app"),
        ("http://me:hunter2@[::1]:80/app", "http://[::1]:80/app"),
        ("http://me@corp.com:hunter2@store/app", "http://store/app"),
        ("--form=me:hun/ter2@example.com/app", "--form=example.com/app"),
        ("hunter2@example.com/app", "example.com/app"),
        ("See https://example.com/app?token=hunter2.", "See https://example.com/app?...."),
        ("http://a:b@one/x,http://c:d@two/y and http://e@three", "http://one/x,http://two/y and http://three"),
    ],
)
def test_other_credentials_are_taken_out(text: str, shown: str) -> None:
    assert without_credentials(text) == shown
    assert without_credentials(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com/@scope/app",
        "https://example.com/app@1.2/file",
        "http://store:9000/app@1.2/file",
        "Could not fetch http://store:9000: ask me@example.com",
        "git@example.com:me/app.git",
        "ubuntu:22.04@sha256:0123",
        "/home/me@example.com/app",
        "C:\\Users\\me@example.com\\app",
        "file:///home/me@example.com/app",
        "memcpy@GLIBC_2.14",
        "undefined reference to `std::cout@GLIBCXX_3.4'",
        "libc.so.6:memcpy@GLIBC_2.14",
        "linux-*-cuda-12.?",
    ],
)
def test_a_text_with_no_credentials_stays_as_it_is(text: str) -> None:
    assert without_credentials(text) == text


@pytest.fixture
def store(tmp_path, monkeypatch):
    return make_store(tmp_path, monkeypatch)


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def guarded(login):
    class Guarded(Files):
        def do_GET(self):
            if self.headers["Authorization"] == basic(login):
                return super().do_GET()
            return self.send_error(401, f"no entry for {self.path} {login}")

    return Guarded


def with_login(url, login):
    return url.replace("://", f"://{login}@")


def install(source, tmp_path, **options):
    return gpuship.install(source, tmp_path / "app", **{"machine": "gpu=none"} | options)


def all_that_it_says(error):
    """With the links of the chain that a traceback hides, and that a crash reporter does not."""
    if error is None:
        return ""
    return f"{error!r} {vars(error)} {all_that_it_says(error.__cause__)} {all_that_it_says(error.__context__)}"


def failure(source, tmp_path, **options):
    with pytest.raises(GpushipError) as caught:
        install(source, tmp_path, **options)
    said = all_that_it_says(caught.value)
    assert "hun" not in said and "ter2" not in said
    return caught.value


@pytest.mark.parametrize("password", [*PASSWORDS, "hun@a.bc/ter2"])
def test_any_password_works_percent_encoded(store, tmp_path, password):
    with serving_folder(store, guarded(f"me@corp:{password}")) as url:
        login = f"me%40corp:{urllib.parse.quote(password, safe='')}"
        assert install(f"{with_login(url, login)}/app", tmp_path).changed


@pytest.mark.parametrize("login", ["me:hun@ter2", "me:hun/ter2", "me:hun#t?er2", "me:[hün ter2%", "a@b:hun", "hunter2"])
def test_a_login_works_as_it_is_typed_and_is_kept_nowhere(store, tmp_path, login):
    expected = login if ":" in login else f"{login}:"
    with serving_folder(store, guarded(expected)) as url:
        assert Origin(f"{with_login(url, login)}/app/").address == f"{url}/app"
        assert install(f"{with_login(url, login)}/app", tmp_path).changed
    for path in tmp_path.rglob("*"):
        if path.is_file() and store not in path.parents:
            assert login.encode() not in path.read_bytes() and basic(expected).encode() not in path.read_bytes()


def test_a_source_or_toolchain_is_fetched_with_a_login_too(store):
    data = (store / "app/channels/latest.json").read_bytes()
    with serving_folder(store, guarded("me:hunter2")) as url:
        address = f"{with_login(url, 'me:hunter2')}/app/channels/latest.json"
        assert cached_download(lambda: address, hashlib.sha256(data).hexdigest(), "file").read_bytes() == data


def test_a_query_goes_with_every_request(store, tmp_path):
    class WantsToken(Files):
        def do_GET(self):
            return super().do_GET() if self.path.endswith("?token=hunter2") else self.send_error(403)

    with serving_folder(store, WantsToken) as url:
        assert "403" in str(failure(f"{url}/app?token=hunter3", tmp_path))
        assert install(f"{url}/app?token=hunter2", tmp_path).changed


def test_an_at_sign_in_a_path_is_no_login():
    for address in ("https://example.com/me@corp.com/app", "http://store/app@v2/app", "http://store:81/@scope/app"):
        assert Origin(address).address == address


def test_a_login_that_is_missing_or_wrong(store, tmp_path):
    with serving_folder(store, guarded("me:hunter2")) as url:
        assert "401 Unauthorized. Check the address. If it needs a login" in str(failure(f"{url}/app", tmp_path))
        wrong = failure(f"{with_login(url, 'me:hunter3')}/app", tmp_path)
    assert isinstance(wrong, DownloadError) and "credentials are right" in wrong.remedy


def test_credentials_follow_a_redirect_only_within_their_origin(store, tmp_path):
    seen_elsewhere = []

    class Elsewhere(Files):
        def do_GET(self):
            seen_elsewhere.append(self.headers["Authorization"])
            super().do_GET()

    class Moving(guarded("me:hunter2"), Answering):
        def do_GET(self):
            if self.path.startswith("/old/"):
                return self.answer(308, Location=self.path.removeprefix("/old"))
            if "/packs/" in self.path:
                return self.answer(302, Location=elsewhere + self.path)
            return super().do_GET()

    with serving_folder(store, Elsewhere) as elsewhere, serving_folder(store, Moving) as url:
        assert install(f"{with_login(url, 'me:hunter2')}/old/app", tmp_path).changed
    assert seen_elsewhere == [None, None]


def test_a_refusal_after_a_redirect_says_that_the_credentials_stayed_behind(store, tmp_path):
    class Moved(Answering):
        def do_GET(self):
            self.answer(302, Location=f"{elsewhere}/hunter2{self.path}?signature=hunter2")

    with serving_folder(store, guarded("me:hunter2")) as elsewhere, serving(Moved) as url:
        said = str(failure(f"{with_login(url, 'me:hunter2')}/app", tmp_path))
    assert f"(redirected to {elsewhere})" in said and "do not follow a redirect" in said


def test_a_server_that_echoes_the_request_is_not_quoted(store, tmp_path):
    class Echo(Files):
        def do_GET(self):
            self.wfile.write(self.raw_requestline)

    with serving(Echo) as url:
        assert "not HTTP" in str(failure(f"{url}/app?hunter2", tmp_path))


@pytest.mark.parametrize(
    "source",
    [
        *(f"{scheme}me:hun/ter2@127.0.0.1:9/app" for scheme in ("ftp://", "htps://", "https:/", "http//", "://", "")),
        "hunter2@127.0.0.1:9/app",
        "me:hun ter2@127.0.0.1:9/app",
        "ftp://me:h@un ter2@127.0.0.1:9/app",
        "127.0.0.1:9/app?token=hunter2",
        "ftp://127.0.0.1:9/app?hunter2",
        "http://me:hunter2/app",
        "http://me:hunter2@/app",
        "http://me:hunter2@[::1/app",
        "http://me:hunter2@127.0.0.1:99999/app",
        "http://me:hun@localhost:9/ter2@127.0.0.1:9/app",
    ],
)
def test_a_mistyped_address_is_refused_unseen(store, tmp_path, source):
    assert isinstance(failure(source, tmp_path), InputError)


@pytest.mark.parametrize("option", ["version", "channel", "machine", "key"])
def test_an_address_in_the_wrong_place_is_refused_unseen(store, tmp_path, option):
    failure(store / "app", tmp_path, **{option: "https://me:hunter2@127.0.0.1:9/app"})


def test_a_proxy_gets_its_own_login_and_it_is_never_shown(store, tmp_path, monkeypatch):
    class Proxy(Files):
        def do_GET(self):
            if self.headers["Proxy-Authorization"] != basic("me:hun/t@er2"):
                return self.send_error(407)
            self.path = urllib.parse.urlsplit(self.path).path
            return super().do_GET()

        def do_CONNECT(self):
            self.send_error(407)

    with serving_folder(store, Proxy) as proxy:
        for scheme in ("http", "https"):
            monkeypatch.setenv(f"{scheme}_proxy", with_login(proxy, "me:hunter2"))
            assert f"right login in {scheme}_proxy" in str(failure(f"{scheme}://127.0.0.1:9/app", tmp_path))
        monkeypatch.setenv("http_proxy", with_login(proxy, "me:hun/t@er2"))
        assert install("http://127.0.0.1:9/app", tmp_path).changed
    for setting in ("socks5://me:hunter2@127.0.0.1:9", "http://me:hunter2", "http:/me:hunter2@127.0.0.1:9"):
        monkeypatch.setenv("http_proxy", setting)
        assert "proxy" in str(failure("http://127.0.0.1:9/app", tmp_path))


@pytest.mark.parametrize("program", ["gpuship", "install.pyz"])
def test_the_command_line_repeats_no_secret(store, tmp_path, program):
    minisign_keys(tmp_path / "public", tmp_path / "secret")
    whole = (tmp_path / "secret").read_text()
    key = whole.split()[-1]
    address = "https://me:hunter2@127.0.0.1:9/app"
    command = [sys.executable, store / "app/install.pyz"]
    if program == "gpuship":
        command = [sys.executable, "-c", "from gpuship.cli import main; main()"]
        assert "hunter2" not in run(*command, address, status=2).stderr
    for words in (
        ["--key", key],
        ["--key", *whole.split()],
        ["--version", whole],
        ["--channel", key],
        ["--from", key],
        ["--into", address],
        [f"--form={address}"],
        [f"--require-gpu={address}"],
        ["--password", "hunter2"],
        ["--from", "https://me:a", "hunter2", "b@127.0.0.1:9/app"],
    ):
        usual = ["install", "--json", "--from", store / "app", "--into", "app"]
        result = run(*command, *usual, *words, cwd=tmp_path, status=2)
        said = result.stdout + result.stderr
        assert "hunter2" not in said and key[80:100] not in said and "Traceback" not in said, said
    assert "--intro" in run(*command, *usual, "--intro=x", cwd=tmp_path, status=2).stderr
