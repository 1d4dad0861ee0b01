"""Credentials in an address work, go to their own server only, and are never shown or kept."""

import pytest

from gpuship.records.text import without_credentials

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
    ],
)
def test_a_text_with_no_credentials_stays_as_it_is(text: str) -> None:
    assert without_credentials(text) == text
