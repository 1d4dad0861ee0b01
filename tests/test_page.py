"""The download page, in a real browser."""

import hashlib
import os
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from gpuship.records.audit import Waiver
from kit.releases import Releases
from kit.servers import serving_folder, wait_until
from kit.tools import need

_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture
def phone(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium", "chromium")
    for flag in _FLAGS.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_experimental_option("mobileEmulation", {"deviceMetrics": {"width": 360, "height": 740}})
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path / "downloads")})
    with webdriver.Chrome(options, webdriver.ChromeService(need("chromedriver", "chromium-driver"))) as browser:
        yield browser


def test_every_link_leads_somewhere_and_it_fits_a_phone(released_sample, phone, tmp_path):
    with serving_folder(released_sample / "dist/store") as url:
        phone.get(f"{url}/nearest/1.10/")
        assert phone.execute_script("return document.documentElement.scrollWidth") <= 360
        assert f"--from {url}/nearest/ --version 1.10" in phone.find_element(By.TAG_NAME, "pre").text
        script = (
            "return Promise.all([...document.links].map(async a => a.hash ? "
            "!!document.getElementById(a.hash.slice(1)) : (await fetch(a)).ok))"
        )
        followed = phone.execute_script(script)
        assert len(followed) > 40 and all(followed)
        section = phone.find_element(By.ID, "linux-x86_64-cuda-13.0")
        assert "7.5 (T4) fails fails fails fails native native" in section.text
        section.find_element(By.LINK_TEXT, "cudart-13.0-linux-x86_64.tar.gz").click()
        file = tmp_path / "downloads/cudart-13.0-linux-x86_64.tar.gz"
        wait_until(
            lambda: (
                hashlib.sha256(file.read_bytes()).hexdigest()
                in (released_sample / "dist/store/nearest/1.10/SHA256SUMS").read_text()
            )
        )


def test_users_text_stays_text(tmp_path):
    releases = Releases(tmp_path, tmp_path / "store")
    manifest = releases.manifest("1")
    releases.publish(
        replace(manifest, targets=(replace(manifest.targets[0], waived=(Waiver("a", "b", "<script>x</script>"),)),))
    )
    assert "&lt;script&gt;x" in (tmp_path / "store/app/1/index.html").read_text()
