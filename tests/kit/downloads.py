"""A small store, and servers that answer oddly, for the tests of downloads."""

import datetime
import functools
import http.server
import ipaddress
import os
import ssl
import threading
from contextlib import contextmanager

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kit.releases import Releases
from kit.servers import Files


def make_store(folder, monkeypatch):
    """It has app 1. The cache is empty, there is no proxy, and retries do not wait."""
    monkeypatch.setenv("GPUSHIP_CACHE", str(folder / "cache"))
    monkeypatch.setattr("gpuship.host.download._FIRST_PAUSE", 0)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    Releases(folder / "work", folder / "store").publish("1")
    return folder / "store"


class Answering(Files):
    def answer(self, status, body=b"", sent=None, **headers):
        """The connection drops after `sent` bytes."""
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body[:sent])


def certificate(path, host="127.0.0.1", last_year=2200):
    """Writes one that is its own CA, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "a test")])
    start, end = datetime.datetime(2000, 1, 1), datetime.datetime(last_year, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))])
    made = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(made.public_bytes(pem) + secret)
    return path


@contextmanager
def serving_tls(folder, pem, handler=Files):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=str(folder)))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"https://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
