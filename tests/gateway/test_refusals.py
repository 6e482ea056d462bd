"""What the gateway does not pass on. Each provider here is a canned one on loopback."""

import gzip
import json

import pytest

from harness.gateway import account, proxy
from harness.scripted.script import Script
from tests.gateway.rig import KEY, MODELS, canned, gateway_to, request_for, scripted

PAGE = "https://example.invalid/fix.diff"


def said(*content, key="messages"):
    return {key: [{"role": "user", "content": list(content)}]}


SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": SEARCH}}
DOCUMENT = {"type": "document", "source": {"type": "url", "url": PAGE}}


@pytest.mark.parametrize(
    ("protocol", "extra"),
    [
        ("anthropic", {"tools": [SEARCH]}),
        ("anthropic", {"tools": [{"type": "a_future_tool_20300101"}]}),
        ("anthropic", {"mcp_servers": [{"url": PAGE}]}),
        ("anthropic", {"container": "c"}),
        ("anthropic", said(DOCUMENT)),
        ("anthropic", said({"type": "tool_result", "content": [DOCUMENT]})),
        ("anthropic", said(ADDED)),
        ("anthropic", said({"type": "compaction", "tool_changes": [ADDED]})),
        ("openai-chat", {"web_search_options": {}}),
        ("openai-chat", {"tools": [{"type": "browser_search"}]}),
        ("openai-chat", {"model": "gpt-4o-search-preview"}),
        ("openai-chat", said({"type": "image_url", "image_url": {"url": PAGE}})),
        ("openai-chat", said({"type": "file", "file": {"file_data": PAGE}})),
        ("openai-responses", {"tools": [{"type": "web_search", "external_web_access": False}]}),
        ("openai-responses", {"tools": [{"type": "shell"}]}),
        ("openai-responses", {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
        ("openai-responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        ("openai-responses", said({"type": "input_file", "file_url": PAGE}, key="input")),
        ("openai-responses", {"background": True}),
        ("openai-responses", {"prompt": {"id": "stored"}}),
        ("gemini", {"tools": [{"googleSearch": {}}]}),
        ("gemini", {"tools": {"function_declarations": [], "url_context": {}}}),
        ("gemini", {"contents": {"parts": {"file_data": {"file_uri": PAGE}}}}),
        ("gemini", {"cachedContent": "stored"}),
    ],
)
def test_nothing_searches_fetches_or_runs_at_the_provider(protocol, extra):
    path, body = request_for(protocol)
    with canned((200, {})) as provider, gateway_to(provider.url, protocol) as gateway:
        status, data = gateway.post(path, body | extra)
    assert (status, provider.seen, gateway.outage) == (400, [], None)
    assert b"not allowed" in data
    assert [call.outcome for call in gateway.calls] == ["refused"]


@pytest.mark.parametrize(
    ("protocol", "extra"),
    [
        ("anthropic", said({"type": "tool_use", "input": {"source": {"url": PAGE}, "tools": [SEARCH]}})),
        ("anthropic", said({"type": "image", "source": {"type": "base64", "data": "AA=="}})),
        ("anthropic", said({"type": "text", "text": "half a character: \ud83d"})),
        ("openai-chat", said({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}})),
        ("openai-responses", {"background": False, "tools": [{"type": "shell", "environment": {"type": "local"}}]}),
        ("gemini", {"contents": [{"parts": [{"functionCall": {"args": {"fileData": PAGE}}}]}]}),
    ],
)
def test_what_only_resembles_those_goes_through_unchanged(protocol, extra):
    path, body = request_for(protocol)
    with canned((200, {})) as provider, gateway_to(provider.url, protocol) as gateway:
        gateway.post(path, body | extra)
    assert provider.seen[0][2] == json.dumps(body | extra).encode()


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/files"),
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/messages/../files"),
        ("GET", "/v1/messages"),
    ],
)
def test_only_known_paths_are_served(method, path):
    with canned((200, {})) as provider, gateway_to(provider.url) as gateway:
        assert gateway.post(path, request_for("anthropic")[1], method=method)[0] == 404
    assert provider.seen == []


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff{}", b"[" * 100_000, b'{"tools": [], "tools": []}'], ids=range(5))
def test_a_body_that_cannot_be_vetted_is_refused(body):
    with canned((200, {})) as provider, gateway_to(provider.url, cap_usd=None) as gateway:
        assert gateway.post("/v1/messages", body)[0] == 400
    assert provider.seen == []


def test_the_size_limit_holds_after_decompression(monkeypatch):
    monkeypatch.setattr(proxy, "MAX_REQUEST_BYTES", 10_000)
    path, body = request_for("anthropic")
    packed = [gzip.compress(json.dumps(body | {"system": "x" * size}).encode()) for size in (10, 20_000)]
    with scripted(Script()) as (gateway, _):
        assert [gateway.post(path, data, headers={"content-encoding": "gzip"})[0] for data in packed] == [200, 413]


def test_a_token_is_good_for_its_own_attempt_only():
    with scripted(Script()) as (gateway, model), gateway_to(model.url) as other:
        status, _ = gateway.post(*request_for("anthropic"), headers={"authorization": f"Bearer {other.token}"})
    assert (status, model.bill, gateway.outage) == (401, [], None)


@pytest.mark.parametrize("protocol", MODELS)
def test_the_provider_gets_the_key_and_only_harmless_headers_and_parameters(protocol):
    path, body = request_for(protocol)
    with canned((200, {})) as provider, gateway_to(provider.url, protocol) as gateway:
        headers = {"anthropic-beta": "b", "openai-project": "another", "x-goog-fieldmask": "candidates"}
        gateway.post(f"{path}?fields=candidates&key={gateway.token}", body, headers=headers)
    seen_path, seen_headers, _ = provider.seen[0]
    assert seen_path == path
    assert set(headers) & set(seen_headers) == {"anthropic-beta"}
    assert KEY in str(seen_headers)
    assert gateway.token not in str(seen_headers)


def test_only_the_adapter_chooses_other_rates():
    with scripted(Script(["ls"]), "openai-responses") as (gateway, _):
        statuses = [gateway.ask(service_tier=tier)[0] for tier in ("flex", "flex", "default", "priority")]
    assert statuses == [200, 200, 200, 400]


def test_refusals_cannot_fill_the_ledger(monkeypatch):
    monkeypatch.setattr(account, "MAX_REFUSALS", 3)
    with scripted(Script()) as (gateway, _):
        for _ in range(6):
            gateway.ask(model="a sentence that is no name")
    assert [call.requested_model for call in gateway.calls] == [None] * 3


def test_a_request_of_countless_objects_is_refused_unparsed():
    with scripted(Script()) as (gateway, _):
        assert gateway.ask(messages=[{}] * proxy.MAX_BRACKETS)[0] == 413
