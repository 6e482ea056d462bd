from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.records.calls import Price
from harness.scripted.script import Fault, Script
from tests.gateway.rig import MODELS, canned, gateway_to, request_for, scripted, total, until


@pytest.mark.parametrize("protocol", MODELS)
@pytest.mark.parametrize("parallel", [1, 16])
def test_the_overshoot_is_at_most_one_call(protocol, parallel):
    script = Script(scale=400, delay_s=0.005)
    with scripted(script, protocol, cap_usd=2.5) as (gateway, model), ThreadPoolExecutor(parallel) as pool:
        statuses = list(pool.map(gateway.ask, [True] * 40))
    billed = [call.usd for call in gateway.calls if call.usd]
    assert gateway.capped
    assert sum(billed) - max(billed) < 2.5 <= gateway.usd
    assert [status for status, _ in statuses].count(403) == 40 - len(model.bill)
    assert total(gateway.calls) == model.total()
    assert gateway.outage is None


def test_calls_that_may_be_dear_wait_although_earlier_ones_were_cheap():
    prices = {"m": Price(input=0, output=1e3)}  # 1,000 tokens allowed, so a dollar at most
    script = Script(fault=Fault("stall", from_call=2))
    with scripted(script, model="m", prices=prices, cap_usd=3) as (gateway, model):
        gateway.ask(model="m")
        waiting = [gateway.send(*request_for("anthropic", True, "m")) for _ in range(8)]
        until(lambda: len(model.bill) == 4)
        assert gateway.post("/v1/messages/count_tokens", {})[0] == 200  # a round trip, for a fifth to show itself
        gateway.abandon()
    assert len(model.bill) == 4
    for connection in waiting:
        connection.close()


def test_far_from_the_cap_calls_run_side_by_side():
    with scripted(Script(fault=Fault("stall", from_call=2))) as (gateway, model):
        gateway.ask()
        path, body = request_for("anthropic", True)
        body |= {"max_tokens": 64_000, "system": "x" * 90_000}
        waiting = [gateway.send(path, body) for _ in range(12)]
        until(lambda: len(model.bill) == 1 + len(waiting))
        gateway.abandon()


def test_a_model_with_no_price_is_refused_under_a_cap_only():
    with scripted(Script()) as (gateway, model):
        status, data = gateway.ask(model="unlisted")
    assert (status, model.bill, gateway.outage) == (400, [], None)
    assert b"no known price" in data
    with scripted(Script(), cap_usd=None) as (gateway, model):
        gateway.ask(model="unlisted")
    assert (gateway.calls[0].tokens, gateway.calls[0].usd) == (model.total(), None)


def test_an_answer_from_an_unpriced_model_still_counts_towards_the_cap():
    answer = 200, {"model": "a-stranger", "usage": {"input_tokens": 11_000_000, "output_tokens": 0}}
    with canned(answer) as provider, gateway_to(provider.url) as gateway:
        assert [gateway.ask()[0], gateway.ask()[0]] == [200, 403]


def test_a_server_that_gives_no_usage_cannot_run_under_a_cap():
    with canned((200, {"choices": []})) as provider, gateway_to(provider.url, "openai-chat") as gateway:
        assert [gateway.ask()[0], gateway.ask()[0]] == [200, 403]
    assert "no usage" in gateway.fatal


@pytest.mark.parametrize("prices", [{}, {"gpt-5-mini": Price(input=1, output=1)}])
def test_a_local_model_has_dollars_and_a_cap_only_with_a_price(prices):
    with scripted(Script(scale=10**6), "openai-chat", local=True, api_key=None, prices=prices) as (gateway, _):
        gateway.ask()
    assert gateway.capped == (gateway.calls[0].usd is not None) == bool(prices)
