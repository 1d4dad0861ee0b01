"""`verify` misses no file that gpuship wrote, its remedies work, and the signature covers the installer."""

import io
import itertools
import json
import multiprocessing
import shutil
import zipfile
from dataclasses import replace

import pytest

from gpuship.errors import InputError, StoreError
from gpuship.publish import channels, extras
from gpuship.publish.gc import collect
from gpuship.publish.publisher import archive_path
from gpuship.publish.verify import verify
from gpuship.records import signature
from gpuship.records.documents import sealed
from gpuship.records.manifest import parse_channel, parse_manifest
from kit.project import gpuship
from kit.releases import Releases, die_at_write, with_evidence
from kit.tools import minisign_keys, run, small_program


def zipapp(text):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), text)
    return output.getvalue()


class Shop(Releases):
    """A folder store, with a key."""

    def __init__(self, folder):
        super().__init__(folder / "work", folder / "store")
        self.top, self.public, self.secret = folder / "store/app", folder / "public", str(folder / "secret")
        minisign_keys(self.public, folder / "secret")

    def faults(self, with_key=False):
        result = verify(self.product, None, self.public.read_bytes() if with_key else None)
        return {(each.code, each.file) for each in result.findings}

    def unchecked(self, with_key=False):
        result = verify(self.product, None, self.public.read_bytes() if with_key else None)
        assert result.findings == ()
        return {each.file for each in result.unchecked}

    def minisign(self, path, status=0):
        return run(small_program("minisign", "minisign"), "-V", "-p", self.public, "-m", self.top / path, status=status)

    def publish_as_older_gpuship(self, version, signed=False):
        """It sealed nothing, signed only the manifest, and always replaced the product's installer."""
        signatures = {path: path.read_bytes() for path in self.top.glob("*.minisig")}
        self.publish(version)
        for path in (self.top / version / "manifest.json", self.top / "channels/latest.json"):
            document = json.loads(path.read_text())
            path.write_text(
                json.dumps({k: v for k, v in document.items() if k not in ("extras", "public_key", "seal")})
            )
        (self.top / version / "install.pyz").unlink()
        (self.top / "install.pyz").write_bytes(zipapp("older"))
        page = '<a href="../install.pyz">'
        if signed:
            page += '<a href="manifest.json.minisig">'
            data, key = (
                (self.top / version / "manifest.json").read_bytes(),
                self.public.with_name("secret").read_bytes(),
            )
            signatures[self.top / version / "manifest.json.minisig"] = signature.sign(data, key, f"app {version}")
        (self.top / version / "index.html").write_text(page)
        for path, content in signatures.items():
            path.write_bytes(content)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def upgrade(monkeypatch):
    """To a gpuship with another installer."""
    return lambda text: monkeypatch.setattr(extras, "installer_zipapp", lambda: zipapp(text))


def full_release(shop, **settings):
    """With an archive and later evidence. Returns what publishes it again."""
    manifest = shop.manifest("1")
    target = replace(manifest.targets[0], archive=archive_path("1", shop.pack("whole", "all of it")))
    first, later = (replace(manifest, targets=(with_evidence(target, ("t", kind)),)) for kind in ("emulated", "native"))
    shop.publish(first, **settings)
    shop.publish(later, **settings)
    return lambda: shop.publish(first, **settings)


def harm(path, how):
    data = path.read_bytes()
    middle = len(data) // 2
    if how == "missing":
        path.unlink()
    elif how == "emptied":
        path.write_bytes(b"")
    else:
        path.write_bytes(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])


@pytest.mark.parametrize("how", ["missing", "emptied", "flipped"])
@pytest.mark.parametrize(("signed", "with_key"), [(False, False), (True, False), (True, True)])
def test_every_file_is_missed_and_its_remedy_works(shop, upgrade, how, signed, with_key):
    upgrade("small")
    publish_again = full_release(shop, key=shop.secret if signed else None)
    before = shop.snapshot()
    assert shop.unchecked(with_key) == set()
    paths = [path for path in before if "/." not in path]
    assert len(paths) == (14 if signed else 10)
    for path in paths:
        whole = (shop.top / path).read_bytes()
        harm(shop.top / path, how)
        findings = verify(shop.product, None, shop.public.read_bytes() if with_key else None).findings
        (finding,) = (each for each in findings if each.file == path)
        assert finding.code == ("missing" if how == "missing" else "altered")
        assert len(findings) == 1 or (path, how) == ("1/manifest.json", "missing")
        if "delete it" in finding.remedy.lower():
            (shop.top / path).unlink(missing_ok=True)
        if "promote" in finding.remedy.lower():
            channels.promote(shop.product, "1", "latest", ())
        elif finding.remedy.startswith("Publish") or "delete it and publish" in finding.remedy:
            publish_again()
        else:
            (shop.top / path).write_bytes(whole)
        assert shop.snapshot() == before, path


@pytest.mark.parametrize("how", ["missing", "flipped"])
def test_publishing_again_puts_back_the_evidence_that_it_can_make(shop, how):
    manifest = shop.manifest("1")

    def publish(*kinds, dry_run=False):
        target = with_evidence(manifest.targets[0], *zip("abc", kinds, strict=True))
        shop.publish(replace(manifest, targets=(target,)), dry_run)

    publish("not-run", "not-run", "not-run")
    publish("native", "not-run", "native")
    publish("native", "native", "native")
    before = shop.snapshot()
    for path in list(shop.top.glob("1/evidence/*")):
        harm(path, how)
    publish("native", "native", "native", dry_run=True)
    assert len(shop.faults()) == 2

    with pytest.raises(StoreError, match="Restore it from a copy"):
        publish("native", "emulated", "native")
    assert len(shop.faults()) == 1
    publish("native", "native", "native")
    assert shop.snapshot() == before


def test_a_manifest_or_channel_that_was_edited_and_still_parses(shop):
    shop.publish("1")
    shop.publish("2")
    for path, old, new in (("1/manifest.json", "2.28", "2.17"), ("channels/latest.json", '"2"', '"1"')):
        (shop.top / path).write_text((shop.top / path).read_text().replace(old, new))
    assert shop.faults() == {("altered", "1/manifest.json"), ("altered", "channels/latest.json")}


@pytest.mark.parametrize("seal", ["broken", "removed"])
@pytest.mark.parametrize(("old", "new"), [("not-run", "native"), ('"name": "app"', '"name": "other"')])
def test_no_channel_moves_to_an_altered_manifest(shop, old, new, seal):
    manifest = shop.manifest("1")
    shop.publish(replace(manifest, targets=(with_evidence(manifest.targets[0], ("t", "not-run")),)), key=shop.secret)
    shop.publish("2", key=shop.secret)
    path = shop.top / "1/manifest.json"
    path.write_text(path.read_text().replace(old, new))
    if seal == "removed":
        path.write_text(path.read_text().replace('"seal"', '"other"'))
    before = shop.snapshot()
    with pytest.raises(StoreError, match=r"1/manifest\.json is altered"):
        channels.promote(shop.product, "1", "stable", ())
    with pytest.raises(StoreError, match=r"1/manifest\.json is altered"):
        channels.rollback(shop.product, "latest")
    assert shop.snapshot() == before


def test_a_manifest_from_before_seals_is_promoted(shop):
    shop.publish_as_older_gpuship("1", signed=True)
    assert channels.promote(shop.product, "1", "stable", ()).version == "1"


def test_a_forged_manifest_is_not_signed_by_publishing_again(shop):
    manifest = shop.manifest("1")
    shop.publish(manifest, key=shop.secret)
    document = json.loads((shop.top / "1/manifest.json").read_text())
    document["extras"]["install.pyz"] = extras.digest_of(zipapp("forged"))
    (shop.top / "1/manifest.json").write_bytes(sealed(document))
    (shop.top / "1/install.pyz").write_bytes(zipapp("forged"))
    shop.publish(manifest, key=shop.secret)
    assert {("altered", "1/manifest.json.minisig"), ("altered", "1/install.pyz.minisig")} <= shop.faults(with_key=True)
    shop.minisign("1/install.pyz", status=1)
    assert (shop.top / "install.pyz").read_bytes() != zipapp("forged")


def test_the_stock_minisign_says_what_the_page_says(shop):
    shop.publish("1", key=shop.secret)
    page = (shop.top / "1/index.html").read_text()
    for path in ("install.pyz", "1/install.pyz", "1/SHA256SUMS"):
        comment = shop.minisign(path).stdout.splitlines()[-1]
        assert f"<code>{comment}</code>" in page
    assert all(
        (shop.top / "1" / link.partition('"')[0]).exists() for link in page.split('<a href="')[1:] if link[0] != "#"
    )
    shop.publish("2")
    assert "minisign" not in (shop.top / "2/index.html").read_text()


def test_the_key_on_the_page_is_named_as_minisign_names_it(shop):
    run(small_program("minisign", "minisign"), "-G", "-f", "-W", "-p", shop.public, "-s", shop.secret)
    shop.publish("1", key=shop.secret)
    assert shop.public.read_text().splitlines()[0].split()[-1] in (shop.top / "1/index.html").read_text()
    assert shop.unchecked(with_key=True) == set()


@pytest.mark.parametrize("same_bytes", [True, False])
def test_the_installer_of_another_product_with_the_same_key(shop, upgrade, same_bytes):
    shop.publish("1", key=shop.secret)
    if not same_bytes:
        upgrade("other")
    shop.publish(replace(shop.manifest("1"), name="other"), key=shop.secret)
    for name in ("install.pyz", "install.pyz.minisig"):
        shutil.copy(shop.top.with_name("other") / name, shop.top)
    assert shop.faults(with_key=True) == {("altered", "install.pyz.minisig" if same_bytes else "install.pyz")}
    assert "Trusted comment: other install.pyz" in shop.minisign("install.pyz").stdout


def test_a_version_that_stays_unsigned_is_warned_of(shop, monkeypatch):
    warnings = []
    monkeypatch.setattr("gpuship.events.warn", warnings.append)
    for version, key in (("1", None), ("1", None), ("2", shop.secret), ("2", shop.secret)):
        shop.publish(version, key=key)
    assert warnings == []
    shop.publish("1", key=shop.secret)
    (warning,) = warnings
    assert "stays unsigned" in warning


def test_a_store_that_somebody_else_signed(shop, tmp_path):
    minisign_keys(tmp_path / "their.pub", tmp_path / "their")
    shop.publish("1", key=str(tmp_path / "their"))
    assert shop.faults(with_key=True) == {("altered", "1/manifest.json"), ("altered", "install.pyz")}


def test_after_a_change_of_key_each_version_is_checked_with_its_own(shop, tmp_path):
    shop.publish("0")
    shop.publish("1", key=shop.secret)
    minisign_keys(tmp_path / "next.pub", tmp_path / "next")
    shop.publish("2", key=str(tmp_path / "next"))
    assert verify(shop.product, "1", shop.public.read_bytes()).findings == ()
    assert verify(shop.product, "2", (tmp_path / "next.pub").read_bytes()).findings == ()
    assert verify(shop.product, "2", shop.public.read_bytes()).findings
    assert verify(shop.product, "0", shop.public.read_bytes()).findings


@pytest.mark.parametrize(("path", "content"), [("2/manifest.json", b'{"format": 2}'), ("1/.pending", b"")])
def test_nothing_excuses_an_unsigned_installer(shop, path, content):
    shop.publish("1", key=shop.secret)
    shop.product.store.overwrite(f"app/{path}", content)
    (shop.top / "install.pyz").write_bytes(zipapp("unsigned"))
    assert shop.faults(with_key=True) - {("missing", "2/manifest.json.minisig")} == {("altered", "install.pyz")}


def claim_later_format(shop, version, signed_again=False):
    path = shop.top / version / "manifest.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    if signed_again:
        signed = signature.sign(path.read_bytes(), shop.public.with_name("secret").read_bytes(), f"app {version}")
        path.with_name("manifest.json.minisig").write_bytes(signed)


@pytest.mark.parametrize("only", [None, "1"])
def test_a_forger_gains_nothing_by_claiming_a_later_format(shop, only):
    shop.publish("1", key=shop.secret)
    claim_later_format(shop, "1")
    for path in ("install.pyz", "1/install.pyz"):
        (shop.top / path).write_bytes(zipapp("forged"))
    result = verify(shop.product, only, shop.public.read_bytes())
    assert {each.file for each in result.findings} == {"1/manifest.json", "1/install.pyz", "install.pyz"}
    assert result.unchecked == ()

    for path in list(shop.top.rglob("*.minisig")):
        path.unlink()
    assert ("missing", "1/manifest.json.minisig") in shop.faults(with_key=True)
    (shop.top / "1/manifest.json").write_text('{"format": 2}')
    assert shop.faults(with_key=True) == {("missing", "1/manifest.json.minisig")}


@pytest.mark.parametrize("how", ["missing", "flipped"])
def test_a_genuine_later_format_passes_until_a_signed_file_is_harmed(shop, upgrade, how):
    shop.publish("0")
    claim_later_format(shop, "0")
    upgrade("later")
    shop.publish("1", key=shop.secret)
    claim_later_format(shop, "1", signed_again=True)
    assert shop.unchecked(with_key=True) >= {"0/manifest.json", "1/manifest.json"}
    for name in ("install.pyz", "1/install.pyz", "1/SHA256SUMS"):
        for path in (name, f"{name}.minisig"):
            whole = (shop.top / path).read_bytes()
            harm(shop.top / path, how)
            assert {file.removesuffix(".minisig") for _, file in shop.faults(with_key=True)} == {name}
            (shop.top / path).write_bytes(whole)


def test_a_later_format_whose_publish_is_unfinished(shop, upgrade):
    shop.publish("1")
    upgrade("later")
    shop.publish("2", key=shop.secret)
    claim_later_format(shop, "2", signed_again=True)
    shop.product.mark("2", ".pending")
    shutil.copy(shop.top / "1/install.pyz", shop.top)
    assert "install.pyz" in shop.unchecked(with_key=True)
    (shop.top / "install.pyz").write_bytes(zipapp("forged"))
    assert shop.faults(with_key=True) == {("altered", "install.pyz")}


def test_a_store_that_is_signed_from_one_version_on(shop, upgrade):
    shop.publish("1")
    assert shop.faults(with_key=True) == {("missing", "1/manifest.json.minisig")}
    upgrade("second")
    shop.publish("2", key=shop.secret)
    assert shop.unchecked(with_key=True) == {"1/manifest.json"}
    channels.rollback(shop.product, "latest")
    assert shop.faults(with_key=True) == {("missing", "1/manifest.json.minisig")}

    upgrade("third")
    shop.publish("3")
    assert shop.faults(with_key=True) == {("missing", "3/manifest.json.minisig")} and shop.unchecked() == set()
    assert shop.minisign("install.pyz") and (shop.top / "install.pyz").read_bytes() == zipapp("second")

    assert collect(shop.product, 1, dry_run=False).removed == ("2",)
    assert (shop.top / "install.pyz").read_bytes() == zipapp("third") and shop.unchecked() == set()
    assert not (shop.top / "install.pyz.minisig").exists() and not (shop.top / "2").exists()


@pytest.mark.parametrize("then", ["resumes", "is collected"])
def test_a_newer_gpuship_killed_at_every_write(shop, upgrade, then):
    shop.publish("0", key=shop.secret)
    for count in itertools.count():
        upgrade(f"gpuship {count}")
        manifest = shop.manifest(f"1.{count}")
        child = multiprocessing.get_context("fork").Process(
            target=die_at_write, args=(shop, manifest, count, shop.secret)
        )
        child.start()
        child.join()
        assert shop.unchecked(with_key=True) <= {"install.pyz", "install.pyz.minisig"}
        if then == "is collected" and not shop.product.manifest(manifest.version):
            collect(shop.product, 100, dry_run=False)
            assert not (shop.top / manifest.version).exists()
        shop.publish(manifest, key=shop.secret)
        assert shop.unchecked(with_key=True) == set()
        assert (shop.top / "install.pyz").read_bytes() == zipapp(f"gpuship {count}")
        if child.exitcode == 0:
            break


def test_an_interrupted_gc_is_no_fault(shop, upgrade):
    shop.publish("1")
    upgrade("later")
    shop.publish("2", channel=None)
    shop.product.mark(".removed", "2")
    assert shop.unchecked() == {"install.pyz"}
    collect(shop.product, 5, dry_run=False)
    assert shop.unchecked() == set()


def test_a_later_installer_is_signed_and_verified_too(shop, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(extras, "installers", lambda: {"install.pyz": zipapp(""), "install.sh": b"echo"})
        shop.publish("1", key=shop.secret)
    assert "app install.sh" in shop.minisign("install.sh").stdout
    harm(shop.top / "install.sh", "flipped")
    assert shop.faults() == {("altered", "install.sh")}


def test_what_an_older_gpuship_wrote_is_said_and_not_judged(shop):
    shop.publish_as_older_gpuship("1", signed=True)
    unknown = {"install.pyz", "1/index.html", "channels/latest.json"}
    assert shop.unchecked(with_key=True) == unknown
    assert shop.unchecked() == unknown | {"1/manifest.json.minisig"}
    said = gpuship("verify", "--to", shop.store, "--name", "app", cwd=shop.workspace.root).stdout
    assert "not checked: " in said and "0 faults, 4 files not checked" in said and "all sound" not in said

    shop.publish("2", key=shop.secret)
    assert shop.unchecked(with_key=True) == {"1/index.html"}


@pytest.mark.parametrize(
    ("path", "how"),
    [("install.pyz", "missing"), ("install.pyz", "emptied"), ("1/index.html", "missing"), ("1/SHA256SUMS", "missing")],
)
def test_what_an_older_store_has_lost_is_found_and_mended(shop, path, how):
    shop.publish_as_older_gpuship("1")
    harm(shop.top / path, how)
    assert [file for _, file in shop.faults()] == [path]
    (shop.top / path).unlink(missing_ok=True)
    shop.publish("1")
    assert shop.faults() == set()


def test_a_lost_signature_of_an_older_gpuship_is_missed_without_a_key(shop):
    shop.publish_as_older_gpuship("1", signed=True)
    harm(shop.top / "1/manifest.json.minisig", "missing")
    assert shop.faults() == {("missing", "1/manifest.json.minisig")}


def test_an_older_gpuship_publishes_into_a_newer_store(shop):
    shop.publish("1")
    shop.publish_as_older_gpuship("2")
    assert "install.pyz" in shop.unchecked()
    shop.publish("3", key=shop.secret)
    shop.publish_as_older_gpuship("4", signed=True)
    assert shop.faults() == {("altered", "install.pyz")}
    shop.minisign("install.pyz", status=1)
    shop.publish("4")
    assert shop.faults(with_key=True) == set() and shop.minisign("install.pyz")


def test_a_version_of_a_later_format_is_not_judged_and_stops_no_publish(shop):
    shop.publish("1")
    shop.product.store.overwrite("app/2/manifest.json", b'{"format": 2}')
    assert shop.unchecked() == {"2/manifest.json"}
    assert shop.publish("3").is_new


@pytest.mark.parametrize("parse", [parse_manifest, parse_channel])
def test_the_network_is_blamed_only_for_a_file_from_the_web(parse):
    for where, is_blamed in (("/srv/store/file", False), ("s3://bucket/file", False), ("https://host/file", True)):
        with pytest.raises(StoreError) as refusal:
            parse(b"{", where)
        assert ("network" in refusal.value.remedy) == is_blamed


def test_names_and_manifests_that_would_break_the_store_are_refused(shop):
    with pytest.raises(InputError, match="the store uses"):
        shop.publish("install.pyz.minisig")
    with pytest.raises(StoreError, match="not safe in a path"):
        shop.publish("..1")
    assert shop.snapshot() == {}
