"""Addresses, TLS, the user's proxy and the tunnel. Every server here is the test's own, on loopback."""

import http.client
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager

import pytest

from harness.gateway import route
from harness.gateway.route import Route
from harness.records.errors import InputError
from tests.gateway.rig import Client, canned, gateway_to

GOOD = 200, {"usage": {"input_tokens": 1, "output_tokens": 1}}


@pytest.mark.parametrize(
    ("protocol", "typed", "path", "url"),
    [
        ("openai-chat", "http://h:8000", "/chat/completions", "http://h:8000/v1/chat/completions"),
        ("openai-chat", "http://h/v1/chat/completions", "/chat/completions", "http://h/v1/chat/completions"),
        ("openai-chat", "http://h/v1beta/openai/", "/chat/completions", "http://h/v1beta/openai/chat/completions"),
        ("openai-responses", "http://h/v1?api-version=2", "/responses", "http://h/v1/responses?api-version=2"),
        ("anthropic", "http://h/anthropic/v1/", "/v1/messages", "http://h/anthropic/v1/messages"),
        ("gemini", "http://h/v1beta", "/v1beta/models/m", "http://h/v1beta/models/m"),
    ],
)
def test_addresses_as_people_type_them(protocol, typed, path, url):
    assert Route(protocol, base_url=typed).url(path) == url


def test_only_the_providers_own_address_is_official():
    typed = [None, "https://API.anthropic.com/v1/", "http://api.anthropic.com", "https://api.anthropic.com.example"]
    assert [Route("anthropic", base_url=url).official for url in typed] == [True, True, False, False]
    assert not Route(None).official


@pytest.mark.parametrize(
    "fields",
    [{"api_key": "sec\nret"}, {"base_url": "http://me:secret@h"}, {"base_url": "http://h:x"}, {"hosts": [":443"]}],
)
def test_a_route_that_cannot_work_is_refused_without_quoting_a_secret(fields):
    with pytest.raises(InputError) as raised:
        Route("anthropic", **fields)
    assert "secret" not in str(raised.value)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@contextmanager
def company_proxy(monkeypatch, port):
    """Named by HTTPS_PROXY. It joins one client to `port`, and yields the request that it got."""
    heads = []

    def pipe(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    def serve():
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            heads.append(near.recv(65536))
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pipe, args=(near, far), daemon=True).start()
            pipe(far, near)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setattr(route, "_is_loopback", lambda _: False)
        threading.Thread(target=serve, daemon=True).start()
        yield heads


def test_tls_is_verified(tls, monkeypatch):
    with canned(GOOD, tls=tls) as provider:
        with gateway_to(provider.url) as gateway:
            assert gateway.ask()[0] == 200
        monkeypatch.delenv("SSL_CERT_FILE")
        with gateway_to(provider.url) as gateway:
            assert gateway.ask()[0] == 502
    assert "SSL_CERT_FILE" in gateway.fatal
    assert len(provider.seen) == 1


def test_calls_go_through_the_users_proxy(tls, monkeypatch):
    with (
        canned(GOOD, tls=tls) as provider,
        company_proxy(monkeypatch, provider.server_port) as heads,
        gateway_to(provider.url) as gateway,
    ):
        assert gateway.ask()[0] == 200
    assert heads[0].startswith(b"CONNECT 127.0.0.1:")
    assert b"Basic bWU6cEBzcw==" in heads[0]


def test_no_proxy_and_loopback_are_reached_directly(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.invalid")
    hosts = ["outside.invalid", "gpu.inside.invalid:8000", "localhost", "[::1]:8000"]
    assert [route.proxy_for(f"https://{host}") for host in hosts] == ["http://proxy.invalid:3128", None, None, None]


def through(tunnel, port):
    with closing(http.client.HTTPSConnection("127.0.0.1", tunnel.port, timeout=20)) as connection:
        connection.set_tunnel("127.0.0.1", port)
        connection.request("POST", "/", b"x" * 300_000)
        return connection.getresponse().status


def test_the_tunnel_reaches_the_named_hosts_alone(tls):
    with (
        canned(GOOD, tls=tls) as named,
        canned(GOOD, tls=tls) as other,
        Client(Route(None, hosts=[f"127.0.0.1:{named.server_port}"])) as tunnel,
    ):
        assert through(tunnel, named.server_port) == 200
        with pytest.raises(OSError, match="403"):
            through(tunnel, other.server_port)
        assert tunnel.post(named.url, {})[0] == 403
    assert (len(named.seen[0][2]), other.seen, tunnel.outage, tunnel.calls) == (300_000, [], None, [])


def test_the_tunnel_goes_through_the_users_proxy(tls, monkeypatch):
    with (
        canned(GOOD, tls=tls) as named,
        company_proxy(monkeypatch, named.server_port) as heads,
        Client(Route(None, hosts=[f"127.0.0.1:{named.server_port}"])) as tunnel,
    ):
        assert through(tunnel, named.server_port) == 200
    assert b"Basic bWU6cEBzcw==" in heads[0]


def test_a_back_end_that_is_down_is_an_outage():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with Client(Route(None, hosts=[f"127.0.0.1:{port}"])) as tunnel, pytest.raises(OSError, match="502"):
            through(tunnel, port)
    assert "could not be reached" in tunnel.outage
