"""Plans, a tier on a scripted model that the test owns, and checks on the books."""

import json
import subprocess
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path

import tomli_w
from click.testing import CliRunner

from harness.cli import main
from harness.scripted.script import Script
from harness.scripted.server import ScriptedModel
from tests.attempt.agents import FIX


def plan(name="plan.toml", **fields):
    Path(name).write_text(tomli_w.dumps({"tasks": ["sample-001"], "tiers": ["mine"], "sandbox": "host"} | fields))
    return name


def tiers(folder=".", **by_name):
    full = {name: {"adapter": "minimal", "model": "gpt-5-mini"} | tier for name, tier in by_name.items()}
    Path(folder, "harness.toml").write_text(tomli_w.dumps({"tiers": full}))


@contextmanager
def model(commands=(FIX,), tier=None, **script):
    """Behind the tier `mine`."""
    with ScriptedModel(Script(commands, **script)) as server:
        tiers(mine={"base_url": server.base_url("openai-chat")} | (tier or {}))
        yield server


def sweep(*options, expect=0):
    """In this process, so that a test can shorten a wait."""
    result = CliRunner().invoke(main, ["sweep", "plan.toml", "--json", *options])
    assert result.exit_code == expect, (result.output, result.exception)
    return (json.loads(result.stdout) if result.stdout else {}) | {"stderr": result.stderr}


@contextmanager
def started(*command, **options):
    command = command or ("harness", "sweep", "plan.toml")
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def traces():
    found = [json.loads(path.read_text()) for path in Path("traces").rglob("public_trace.json")]
    return sorted(found, key=lambda trace: (trace["sweep"]["id"], trace["sweep"]["number"]))


def graded():
    return [trace for trace in traces() if trace["verdict"]]


def overlaps(some):
    spans = [(at := datetime.fromisoformat(t["started_at"]), at + timedelta(seconds=t["wall_s"])) for t in some]
    return sum(a[0] < b[1] and b[0] < a[1] for a, b in combinations(spans, 2))


def wait_for(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return value


def assert_one_whole_sweep(size):
    everything = traces()
    assert len({trace["sweep"]["id"] for trace in everything}) == 1
    assert [trace["sweep"]["number"] for trace in everything] == list(range(1, len(everything) + 1))
    slots = [(t["task"]["id"], t["tier"]["name"], t["tier"]["temperature"], t["sweep"]["repeat"]) for t in graded()]
    assert len(slots) == len(set(slots)) == size


def assert_books_match(server):
    """Each call that the server billed is in a trace once, with its tokens, or else was in flight and is unknown."""
    calls = [call for trace in traces() for call in trace["calls"]]
    answered = [(call["request_id"], call["tokens"]["output"]) for call in calls if call["outcome"] == "answered"]
    billed = {(charge.request_id, charge.tokens.output) for charge in server.bill}
    assert len(answered) == len(set(answered))
    assert set(answered) <= billed
    unknown = sum(call["outcome"] == "unknown" for call in calls)
    assert len(billed) - len(answered) <= unknown
    return len(billed), len(answered), unknown
