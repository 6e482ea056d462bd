"""The ledger against the scripted model's own bill."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.gateway.ledger import read_ledger
from harness.gateway.route import Route
from harness.gateway.server import Gateway
from harness.records.calls import Price, Usage
from harness.records.errors import InputError
from harness.scoring.cost import total_usage
from harness.scripted.script import Fault, Script
from harness.scripted.server import ScriptedModel
from tests.gateway.rig import KEY, MODELS, canned, gateway_to, request_for, scripted, total, until

every_protocol = pytest.mark.parametrize("protocol", MODELS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@every_protocol
@streamed_or_not
def test_a_call_is_recorded_as_it_was_billed(protocol, stream):
    with scripted(Script(["cat src/a.py # " + "é" * 40], key=KEY), protocol) as (gateway, model):
        assert gateway.ask(stream)[0] == 200
    (call,), (charge,) = gateway.calls, model.bill
    assert (call.outcome, call.simulated, call.temperature) == ("answered", True, 0.25)
    assert (call.request_id, call.model, call.tokens) == (charge.request_id, MODELS[protocol], charge.tokens)
    assert [(tool.name, tool.command, tool.reads) for tool in call.tools] == [
        ("bash", "cat src/a.py # " + "é" * 40, ["src/a.py"])
    ]
    assert gateway.usd == call.usd > 0
    assert call.first_byte_s <= call.duration_s
    assert gateway.outage is None
    assert not any(private in gateway.ledger.read_text() for private in ("private prompt", "Step 1", KEY))


@every_protocol
def test_the_client_gets_what_the_provider_sent(protocol):
    events = [{"type": "ping", "text": "é"}, {"n": 2}]
    with canned(events) as provider, gateway_to(provider.url, protocol) as gateway:
        assert gateway.ask(True)[1] == b'data: {"type": "ping", "text": "\\u00e9"}\n\ndata: {"n": 2}\n\n'


@pytest.mark.parametrize("asked", [False, True])
def test_a_chat_stream_is_metered_but_shows_usage_only_if_asked(asked):
    with scripted(Script(), "openai-chat") as (gateway, model):
        _, data = gateway.ask(True, stream_options={"include_usage": asked})
    assert (b"prompt_tokens" in data) == asked
    assert data.endswith(b"data: [DONE]\n\n")
    assert total(gateway.calls) == model.total()


@every_protocol
@streamed_or_not
def test_a_call_is_read_to_its_end_after_the_client_leaves(protocol, stream):
    with scripted(Script(["ls"], delay_s=0.1), protocol) as (gateway, model):
        connection = gateway.send(*request_for(protocol, stream))
        until(lambda: model.bill)
        connection.close()
    assert [call.outcome for call in gateway.calls] == ["answered"]
    assert total(gateway.calls) == model.total()


def test_a_client_that_stops_reading_cannot_hold_back_the_usage():
    chunk = {"choices": [{"delta": {"content": "x" * 100_000}}]}
    usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 7}}
    with canned([*[chunk] * 200, usage, "[DONE]"]) as provider, gateway_to(provider.url, "openai-chat") as gateway:
        connection = gateway.send(*request_for("openai-chat", True))
        until(lambda: gateway.tokens == 12)
        connection.close()


@every_protocol
@streamed_or_not
@pytest.mark.parametrize("kind", ["cut", "broken"])
def test_an_answer_that_breaks_off_makes_a_lower_bound(protocol, stream, kind):
    with scripted(Script(["ls"], fault=Fault(kind, from_call=2, times=1)), protocol) as (gateway, model):
        gateway.ask(stream)
        status, _ = gateway.ask(stream)
        until(lambda: gateway.outage)
        gateway.ask(stream)
    assert (status != 200) == (kind == "cut")
    assert [call.outcome for call in gateway.calls] == ["answered", "cut", "answered"]
    usage = total_usage(Usage(source="billed"), gateway.calls)
    assert usage.lower_bound
    assert usage.output < model.total().output
    assert gateway.outage is None


def test_a_call_in_flight_is_already_in_the_ledger():
    with scripted(Script(fault=Fault("stall", from_call=2))) as (gateway, model):
        gateway.ask()
        connection = gateway.send(*request_for("anthropic", True))
        connection.getresponse().read1()
        assert [call.outcome for call in read_ledger(gateway.ledger)] == ["answered", "unknown"]
        gateway.abandon()
    abandoned = gateway.calls[1]
    assert (abandoned.outcome, abandoned.tokens.input) == ("unknown", model.bill[1].tokens.input)
    assert gateway.outage is None


def test_a_ledger_cut_at_any_byte_can_be_read():
    with scripted(Script(["echo é"])) as (gateway, _):
        gateway.ask()
    whole, torn = gateway.ledger.read_bytes(), Path("torn.jsonl")
    seen = set()
    for length in range(len(whole) + 1):
        torn.write_bytes(whole[:length])
        seen.add(tuple(call.outcome for call in read_ledger(torn)))
    assert seen == {(), ("unknown",), ("answered",)}
    torn.write_bytes(whole.replace(b'"format":1', b'"format":2'))
    with pytest.raises(InputError, match="line 1: format 2 is unknown"):
        read_ledger(torn)


def test_no_call_goes_out_when_the_disk_is_full():
    with scripted(Script(), ledger=Path("/dev/full")) as (gateway, model):
        assert [gateway.ask()[0], gateway.ask()[0]] == [403, 403]
    assert model.bill == []
    assert "No space left" in gateway.fatal
    assert [call.outcome for call in gateway.calls] == ["refused", "refused"]


def test_parallel_calls_on_two_models_have_each_their_own_price():
    prices = {"a": Price(input=0, output=1e3), "b": Price(input=0, output=2e3)}
    with scripted(Script(), model="a", prices=prices, cap_usd=None) as (gateway, model), ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: gateway.ask(True, name), "ab" * 20))
    assert {call.request_id: call.tokens for call in gateway.calls} == {c.request_id: c.tokens for c in model.bill}
    assert gateway.usd == pytest.approx(20 * (0.12 + 0.24))


def test_counting_tokens_is_passed_on_and_not_billed():
    with scripted(Script(key=KEY)) as (gateway, _):
        status, data = gateway.post("/v1/messages/count_tokens?beta=true", request_for("anthropic")[1])
    assert (status, gateway.calls) == (200, [])
    assert json.loads(data)["input_tokens"] > 0


def test_it_serves_on_a_unix_socket_until_the_block_ends():
    listener = socket.create_server("gateway.sock", family=socket.AF_UNIX)
    body = json.dumps(request_for("anthropic")[1])
    with (
        ScriptedModel(Script()) as model,
        Gateway(Route("anthropic", base_url=model.url), listener, Path("ledger")) as gateway,
        socket.socket(socket.AF_UNIX) as client,
    ):
        client.connect("gateway.sock")
        head = f"POST /v1/messages HTTP/1.0\r\nx-api-key: {gateway.token}\r\ncontent-length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        assert b"The work is done" in client.makefile("rb").read()
    with socket.socket(socket.AF_UNIX) as late, pytest.raises(OSError):
        late.connect("gateway.sock")
