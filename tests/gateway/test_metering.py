"""The ledger against the scripted model's own bill."""

import pytest

from harness.scripted.script import Script
from tests.gateway.rig import KEY, MODELS, scripted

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
