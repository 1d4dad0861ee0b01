"""A store that answers oddly works where that is sound, and else the error names the true cause."""

import gzip
import hashlib
import os
import random
import shutil
import socketserver
import sys
from pathlib import Path

import pytest

import gpuship
from gpuship import events
from gpuship.errors import DownloadError, InputError, InstallError, NotFoundError, WrongDigestError
from gpuship.host.download import cached_download
from gpuship.host.web_failures import PassingError
from gpuship.installer.origin import Origin
from kit.downloads import Answering, certificate, make_store, serving_tls
from kit.releases import Releases
from kit.servers import serving, serving_folder
from kit.tools import minisign_keys

PAGE = b"\n<!DOCTYPE html><title>Sign in</title>"


@pytest.fixture
def store(tmp_path, monkeypatch):
    return make_store(tmp_path, monkeypatch)


@pytest.fixture
def install(store, tmp_path):
    return lambda source, **options: gpuship.install(source, tmp_path / "app", machine="gpu=none", **options)


@pytest.fixture
def spare(tmp_path):
    (tmp_path / "spare").mkdir()
    return tmp_path / "spare"


def answering(word, reply):
    """Where the path has `word`, `reply(handler, the file's bytes)` answers."""

    class Odd(Answering):
        def do_GET(self):
            if word in self.path:
                return reply(self, Path(self.translate_path(self.path)).read_bytes())
            return super().do_GET()

    return Odd


def packs_of(origin, key=None):
    return origin.manifest("1", key).targets[0].packs


@pytest.mark.parametrize(
    ("word", "kind", "words"),
    [
        ("latest", InputError, "has no channel latest, or refuses access"),
        ("manifest", InputError, "has no version 1, or refuses access"),
        ("packs", DownloadError, "access is refused, or there is no such file"),
    ],
)
def test_403_names_both_causes(store, install, word, kind, words):
    forbidding = answering(word, lambda handler, data: handler.answer(403))
    with serving_folder(store, forbidding) as url, pytest.raises(kind, match=words):
        install(f"{url}/app")


@pytest.mark.parametrize("word", ["latest", "manifest", "packs"])
@pytest.mark.parametrize(
    ("body", "headers", "words"),
    [(PAGE, {}, "a web page"), (b"\x8b\xff", {"Content_Encoding": "br"}, r"compressed \(Content-Encoding: br\)")],
)
def test_what_came_in_place_of_a_file_is_named(store, install, word, body, headers, words):
    odd = answering(word, lambda handler, data: handler.answer(200, body, **headers))
    with serving_folder(store, odd) as url, pytest.raises(DownloadError, match=words):
        install(f"{url}/app")


@pytest.mark.parametrize("encode", [bytes, lambda data: gzip.compress(data, mtime=0)], ids=["labelled", "compressed"])
@pytest.mark.parametrize("drops", [False, True])
def test_a_reply_that_is_or_claims_to_be_gzip(store, install, tmp_path, encode, drops):
    releases = Releases(tmp_path / "work", store)
    releases.publish(releases.manifest("2", content := random.Random(1).randbytes(1 << 20)))
    starts = []

    def reply(handler, data):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        starts.append(start)
        sent = 300_000 if drops else None
        handler.answer(206 if start else 200, encode(data)[start:], sent, Content_Encoding="gzip")

    with serving_folder(store, answering("", reply)) as url:
        assert (install(f"{url}/app") / "bin/app").read_bytes() == content
    assert [start for start in starts if start] == ([300_000, 600_000, 900_000] if drops else [])


def test_a_download_that_resumed_in_another_form_starts_again(store, install):
    seen = set()

    def reply(handler, data):
        if "Range" in handler.headers:
            return handler.answer(206, data[50:])
        sent = None if handler.path in seen else 50
        seen.add(handler.path)
        return handler.answer(200, gzip.compress(data), sent, Content_Encoding="gzip")

    with serving_folder(store, answering("packs", reply)) as url:
        assert install(f"{url}/app").changed


def test_a_server_that_unpacks_a_tar_gz_is_asked_not_to(store, install):
    def always(handler, data):
        handler.answer(200, gzip.decompress(data))

    def unless_asked(handler, data):
        if handler.headers["Accept-Encoding"] == "gzip":
            return handler.answer(200, data, Content_Encoding="gzip")
        return always(handler, data)

    with serving_folder(store, answering("packs", always)) as url, pytest.raises(DownloadError, match="unpacks"):
        install(f"{url}/app")
    with serving_folder(store, answering("packs", unless_asked)) as url:
        assert install(f"{url}/app").changed


@pytest.mark.parametrize(("word", "words"), [("manifest", "larger than"), ("packs", "SHA-256")])
def test_a_reply_that_unpacks_to_far_too_much(store, install, word, words):
    bomb = gzip.compress(bytes(1 << 20)) * 1000
    odd = answering(word, lambda handler, data: handler.answer(200, bomb, Content_Encoding="gzip"))
    with serving_folder(store, odd) as url, pytest.raises(DownloadError, match=words):
        install(f"{url}/app")


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("ftp://127.0.0.1:9/app", "not an http or https address"),
        ("file:///nonexistent", "not an http or https address"),
        ("http://[", "not an http or https address"),
        ("latest.json", "redirects more than 10 times"),
    ],
)
def test_a_redirect_that_is_not_followed(store, install, location, words):
    odd = answering("", lambda handler, data: handler.answer(302, Location=location))
    with serving_folder(store, odd) as url, pytest.raises(DownloadError, match=words):
        install(f"{url}/app")


def test_a_redirect_goes_up_to_https_and_never_down(store, install, tmp_path, monkeypatch):
    def moved_to(url):
        return answering("", lambda handler, data: handler.answer(301, Location=url + handler.path))

    pem = certificate(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    with serving_tls(store, pem) as secure, serving_folder(store, moved_to(secure)) as plain:
        assert install(f"{plain}/app").changed
        with serving_tls(store, pem, moved_to(plain)) as url, pytest.raises(DownloadError, match="not encrypted"):
            install(f"{url}/app")


@pytest.mark.parametrize(
    ("made", "trusted", "words"),
    [
        ({}, None, "set SSL_CERT_FILE"),
        ({}, "other.pem", "other.pem, which has no certificate that fits"),
        ({}, "empty.pem", "empty.pem, which has no certificate that fits"),
        ({}, "missing.pem", "missing.pem, which cannot be read"),
        ({"last_year": 2001}, "ca.pem", "expired.*clock"),
        ({"host": "127.0.0.2"}, "ca.pem", "host name that the certificate is for"),
    ],
)
def test_a_bad_certificate_is_named_and_not_tried_again(store, install, tmp_path, monkeypatch, made, trusted, words):
    certificate(tmp_path / "other.pem")
    (tmp_path / "empty.pem").touch()
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / trusted))
    pem = certificate(tmp_path / "ca.pem", **made)
    with serving_tls(store, pem) as url, pytest.raises(DownloadError, match=words) as caught:
        install(f"{url}/app")
    assert not isinstance(caught.value, PassingError)


def test_https_to_a_port_that_speaks_http(install):
    class Plain(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")
            while self.request.recv(4096):
                pass

    with serving(Plain) as url, pytest.raises(DownloadError, match="does not speak https"):
        install(f"{url.replace('http', 'https')}/app")


def test_a_busy_server_is_tried_again(store, install):
    statuses = [503, 429, 200]
    busy = answering("latest", lambda handler, data: handler.answer(statuses.pop(0), data))
    with serving_folder(store, busy) as url:
        assert install(f"{url}/app").changed


def test_a_file_url_is_a_source_too(store):
    file = store / "a b"
    with pytest.raises(NotFoundError):
        cached_download(file.as_uri, "0" * 64, "file")
    file.write_bytes(b"x")
    with pytest.raises(WrongDigestError):
        cached_download(file.as_uri, "0" * 64, "file")
    assert cached_download(file.as_uri, hashlib.sha256(b"x").hexdigest(), "file").read_bytes() == b"x"


def below_a_file(tmp_path, monkeypatch):
    """Not even root can write there."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUSHIP_CACHE", str(tmp_path / "file/cache"))


def no_home(tmp_path, monkeypatch):
    for name in ("GPUSHIP_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)


@pytest.mark.parametrize("spoil", [below_a_file, no_home])
def test_with_no_cache_packs_go_to_the_spare_folder(store, spare, tmp_path, monkeypatch, spoil):
    spoil(tmp_path, monkeypatch)
    heard = []
    with serving_folder(store) as url, events.listening(heard.append):
        origin = Origin(f"{url}/app")
        for pack in packs_of(origin):
            file = origin.fetch(pack, spare)
            assert spare in file.parents and file.read_bytes() == (store / "app" / pack.path).read_bytes()
    (note,) = (event for event in heard if isinstance(event, events.Note))
    assert "cache cannot be used" in note.text


def test_a_cache_that_cannot_be_written_still_gives_what_it_has(store, spare, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    with serving_folder(store) as url:
        origin = Origin(f"{url}/app")
        cached, other = packs_of(origin)
        in_cache = origin.fetch(cached, spare)
        monkeypatch.setattr("gpuship.host.download.locked", refuse)
        monkeypatch.setattr("gpuship.host.cache_use.locked", refuse)
        assert origin.fetch(cached, spare) == in_cache and spare not in in_cache.parents
        assert spare in origin.fetch(other, spare).parents


def fifo(file):
    os.mkfifo(file)


def endless(file):
    file.symlink_to("/dev/zero")


def huge(file):
    with file.open("wb") as sparse:
        sparse.truncate(1 << 36)


@pytest.mark.skipif(sys.platform == "win32", reason="needs FIFOs")
@pytest.mark.parametrize("pattern", ["channels/latest.json", "1/manifest.json", "packs/*/app.tar.gz"])
@pytest.mark.parametrize(
    ("spoil", "words"), [(fifo, "not a plain file"), (endless, "not a plain file"), (huge, "larger than|SHA-256")]
)
def test_a_folder_store_cannot_hang_the_installer(store, install, pattern, spoil, words):
    (file,) = (store / "app").glob(pattern)
    file.unlink()
    spoil(file)
    with pytest.raises(InstallError, match=words):
        install(store / "app")
    file.unlink()


def test_a_folder_store_may_keep_its_packs_on_another_disk(store, install, tmp_path):
    (store / "app/packs").rename(tmp_path / "disk")
    (store / "app/packs").symlink_to(tmp_path / "disk")
    assert install((store / "app").as_uri()).changed


@pytest.fixture
def key(store, tmp_path):
    minisign_keys(tmp_path / "public", tmp_path / "secret")
    shutil.rmtree(store)
    Releases(tmp_path / "work", store).publish("1", key=str(tmp_path / "secret"))
    return (tmp_path / "public").read_bytes()


def test_a_signed_pack_cannot_be_swapped_once_it_is_checked(store, key, spare):
    origin = Origin(str(store / "app"))
    pack = packs_of(origin, key)[0]
    file = origin.fetch(pack, spare)
    (store / "app" / pack.path).write_bytes(b"other")
    assert hashlib.sha256(file.read_bytes()).hexdigest() == pack.sha256


def test_a_signed_product_is_refused_at_the_address_of_another(store, key, monkeypatch):
    (store / "other").symlink_to("app")
    monkeypatch.chdir(store / "other")
    monkeypatch.setenv("PWD", str(store / "other"))
    with serving_folder(store) as url:
        for source in (f"{url}/other", f"{url}/other/?a=/app", store / "other", (store / "other").as_uri(), "."):
            assert packs_of(Origin(str(source)))
            with pytest.raises(InstallError, match="signed as app, and the address asks for other"):
                packs_of(Origin(str(source)), key)


def test_a_signed_product_is_taken_however_its_own_address_is_written(store, key, tmp_path, monkeypatch):
    (store / "app").rename(store / "disk-2")
    (store / "app").symlink_to("disk-2")
    monkeypatch.chdir(store / "app")
    monkeypatch.setenv("PWD", str(store / "app"))
    with serving_folder(store) as url:
        for source in (f"{url}/app//", f"{url}/%61pp", f"{url}/app/.", f"{store}/app/", ".", "../app", "1/.."):
            assert packs_of(Origin(source), key)


def test_an_address_with_no_path_says_which_product_was_signed(store, key):
    heard = []
    with serving_folder(store / "app") as url, events.listening(heard.append):
        assert packs_of(Origin(url), key)
    assert "signed as app" in heard[0].text
