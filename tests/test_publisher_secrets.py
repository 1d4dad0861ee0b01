"""A secret that is pasted in the wrong place reaches no message, JSON or file of the publisher's."""

import base64
import json

import pytest

from gpuship.bundle.authenticode import Signer
from gpuship.errors import ConfigError, GpushipError
from gpuship.matrix.config import load_config
from gpuship.matrix.planner import make_plan
from gpuship.records.settings import Authenticode
from gpuship.release.publishing import check_publishable
from gpuship.store import open_store
from kit.project import HEAD
from kit.scripted import SH, scripted
from kit.servers import serving_folder
from kit.tools import script

WORD = "Hunter2x"
KEY = base64.b64encode(b"Ed\0\0B2" + bytes(48)).decode() + WORD * 17 + "AAA="
PASTED = [
    *(f"sign: {{manifest: {value}}}" for value in (WORD, KEY, f"~{WORD}", f"*{WORD}", f"!{WORD}!x y", f"a,{WORD}")),
    f"sign: {{manifest: 'untrusted comment: key {KEY}'}}",
    f"sign:\n  manifest: untrusted comment: key\n{KEY}",
    f"sign:\n  manifest: |\n    -----BEGIN PRIVATE KEY-----\n    {WORD}\n",
    f"sign:\n  manifest:\n    {WORD}: a\n    {WORD}: b",
    f"sign: {{manifest: &{WORD} a, authenticode: &{WORD} b}}",
    f"sign: {{{WORD}}}",
    f"sign: {KEY}",
    f"{KEY}: a",
    f"publish: {KEY}",
    f"sign: {{authenticode: {WORD * 40}}}",
    *(f"sign: {{authenticode: {{key: K, password: {value}}}}}" for value in (f"{WORD}=", f"a {WORD}", f"a,{WORD}")),
    f"sign: {{authenticode: {{key: K, timestamp: 'htp://me:{WORD}@example.com'}}}}",
    *(
        f"{key}: '{address}'"
        for key in ("publish", "cache")
        for address in (
            f"s3://id:{WORD}@bucket/x",
            f"s3://id:a/{WORD}@bucket",
            f"s3://{WORD}@bucket",
            f"s3://bucket/x?secret={WORD}",
            f"https://me:{WORD}@example.com/x",
            f"me:{WORD}@example.com:/srv",
        )
    ),
    f"publish: {{url: 'ftp://me:{WORD}@example.com'}}",
    f"image: {{repository: 'me:{WORD}@example.com/app'}}",
]


@pytest.mark.parametrize("line", PASTED, ids=range(len(PASTED)))
def test_in_the_config(tmp_path, line):
    (tmp_path / "matrix.yaml").write_text(HEAD + SH + line)
    with pytest.raises(GpushipError) as refusal:
        check_publishable(make_plan(tmp_path / "matrix.yaml", version="1"), partial=False, dry_run=False)
    assert WORD not in str(refusal.value) and refusal.value.remedy


PLACES = [
    "parts: {app: {}}\nsource: VALUE",
    "parts: {app: {}}\nsource: {folder: VALUE}",
    "parts: {app: {source: VALUE}}",
    SH + "smoke: [{run: [bin/t], data: {d: VALUE}}]",
    SH + "smoke: [{run: [bin/t], data: {d: {path: VALUE}}}]",
]


@pytest.mark.parametrize("place", PLACES, ids=range(len(PLACES)))
@pytest.mark.parametrize(
    "address",
    [
        f"https://bob:{WORD}@127.0.0.1:1/x",
        f"https:/bob:{WORD}@127.0.0.1:1/x",
        f"bob:{WORD}@127.0.0.1:1/x",
        f"http://127.0.0.1:1/x?token={WORD}",
        f"https://127.0.0.1:1/{WORD}",
    ],
)
def test_an_address_in_the_place_of_a_path(tmp_path, place, address):
    (tmp_path / "matrix.yaml").write_text(HEAD + place.replace("VALUE", f"'{address}'"))
    with pytest.raises(ConfigError, match="url: …, sha256: …") as refusal:
        load_config(tmp_path / "matrix.yaml")
    assert WORD not in str(refusal.value)


@pytest.mark.parametrize("path", [r"C:\src", "C:/src", "../lib@1.2/src", "icon@2x.png", "./me@example.com/x", "a:b"])
def test_a_path_is_not_taken_for_an_address(tmp_path, path):
    for place in PLACES:
        (tmp_path / "matrix.yaml").write_text(HEAD + place.replace("VALUE", f"'{path}'"))
        load_config(tmp_path / "matrix.yaml")


@pytest.mark.parametrize("key", ["source", "data"])
def test_in_the_url_of_a_download(tmp_path, key):
    (tmp_path / "served").mkdir()
    with serving_folder(tmp_path / "served") as url:
        download = {"url": url.replace("//", f"//bob:{WORD}@") + f"/x.tar?token={WORD}", "sha256": "0" * 64}
        head = HEAD + SH + (f"source: {json.dumps(download)}\n" if key == "source" else "")
        project = scripted(tmp_path / "p", head, {"t": ("true", {"data": {"d": download}} if key == "data" else {})})
        said = project("plan").text + project("plan", "--json").text
        said += project("release", "--version", "1", "--json", "--explain", status=None).text
    assert "404" in said and WORD not in said
    written = [path for path in project.folder.rglob("*") if path.is_file() and path.name != "matrix.yaml"]
    assert not [path for path in written if WORD.encode() in path.read_bytes()]


@pytest.mark.parametrize("url", [f"https://me:{WORD}@example.com/r", f"https://example.com/r?token={WORD}"])
def test_in_the_public_address_and_a_test(tmp_path, url):
    project = scripted(tmp_path, f"{HEAD}{SH}publish: {{url: '{url}'}}\n", {"t": ("true", {"run": ["bin/t", url]})})
    project.edit("matrix.yaml", '"name": "t", ', "")
    said = project("release", "--version", "1", "--json").text
    assert "https://example.com/r/app/1" in said and WORD not in said
    assert not [path for path in (project / "dist").rglob("*") if path.is_file() and WORD.encode() in path.read_bytes()]
    assert WORD not in project("verify", "--json", "--to", f"s3://id:{WORD}@bucket", status=2).text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", f"http://me:{WORD}@127.0.0.1:9"),
        ("AWS_ENDPOINT_URL", f"me:{WORD}@127.0.0.1:9"),
        ("AWS_ENDPOINT_URL", f"http://127.0.0.1:9/?token={WORD}"),
        ("AWS_ENDPOINT_URL", WORD),
        ("AWS_SESSION_TOKEN", f"{WORD}\nmore"),
        ("AWS_ACCESS_KEY_ID", f"{WORD}\nmore"),
    ],
)
def test_in_the_aws_variables(bucket, monkeypatch, name, value):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    monkeypatch.setenv(name, value)
    with pytest.raises(GpushipError) as refusal:
        open_store(f"s3://{bucket}").read("app/x")
    assert WORD not in str(refusal.value)


@pytest.mark.parametrize(
    "settings",
    [
        Authenticode(key=WORD),
        Authenticode(key="echo", password=WORD),
        Authenticode(command=(f"signtool sign {WORD}",)),
        *(
            Authenticode(command=("./echo", *words))
            for words in (["-p", WORD], [f"--pass={WORD}"], [f"/p:{WORD}"], [f"-p{WORD}"], [f"x -p '{WORD}' y"])
        ),
    ],
)
def test_in_a_signing_tool(tmp_path, monkeypatch, settings):
    monkeypatch.setenv("GPUSHIP_CACHE", str(tmp_path / "cache"))
    script(tmp_path / "echo", 'echo "cannot use $*"; exit 1')
    (tmp_path / "app.exe").write_text("a program")
    with pytest.raises(GpushipError) as refusal:
        Signer(settings, tmp_path).sign(tmp_path / "app.exe")
    assert WORD not in str(refusal.value)
