"""Making a tier ready, so that what is wrong shows before any money is spent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.agents.launch import Launch, agent_job
from harness.agents.tiers import Agent
from harness.attempt import Entrant
from harness.gateway.prices import require_price
from harness.gateway.route import PROVIDERS, Route
from harness.records.config import Config
from harness.records.errors import InputError
from harness.sandbox.base import Sandbox
from harness.sandbox.jobs import log_tail, run_job
from harness.sandbox.workspace import lease
from harness.system.folders import cache_dir
from harness.tasks.prepare import PreparedTask


def route_for(agent: Agent, config: Config, cap_usd: float | None, *, scripted: bool = False) -> Route | None:
    """Checks the tier's model, key and price."""
    tier, protocol = agent.tier, agent.adapter.protocol
    if agent.adapter.control:
        return None
    if not protocol:
        raise InputError(f"{agent.adapter_file}: the key 'protocol' is missing.")
    if not tier.model:
        raise InputError(f"The tier {agent.name!r} needs a `model`.")
    if tier.local and not tier.base_url:
        raise InputError(f"The local tier {agent.name!r} needs the `base_url` of its model server.")
    priced = not tier.local or tier.model in config.prices
    route = Route(protocol, tier.model, tier.base_url, None, cap_usd if priced else None, config.prices, tier.local)
    require_price(route)
    # A provider's key goes to another address only when the tier names it.
    variable = tier.api_key_env or (PROVIDERS[protocol].key_env if route.official else None)
    if scripted or not variable:
        return route
    if not (key := os.environ.get(variable, "").strip()):
        raise InputError(f"The tier {agent.name!r} needs a key in ${variable}. To try it at no cost, add --scripted.")
    return replace(route, api_key=key)


def check_program(sandbox: Sandbox, entrant: Entrant, task: PreparedTask) -> None:
    """Raises unless the agent's program is there in this task's sandbox."""
    agent = entrant.agent
    if agent.adapter.control:
        return
    with lease(sandbox, task.baseline) as workspace, TemporaryDirectory(dir=cache_dir("scratch")) as scratch:
        job = agent_job(
            sandbox, agent, entrant.installed, Launch(workspace.tree, Path(scratch), task.baseline.toolchain)
        )
        probe = ["/bin/sh", "-c", 'found=$(command -v "$0") && test -x "$found"', job.command[0]]
        if run_job(sandbox, replace(job, command=probe), 60).exit_code:
            raise InputError(
                f"{job.command[0]} is not an executable in the {sandbox.kind} sandbox of {task.task.id}. "
                f"Give {agent.adapter_file} an [install] table that provides it.\n{log_tail(Path(scratch))}".strip()
            )


@contextmanager
def on_script(entrant: Entrant, commands: list[str]) -> Iterator[Entrant]:
    """The entrant, with the scripted model in its provider's place."""
    from harness.scripted.script import Script
    from harness.scripted.server import ScriptedModel

    if not (entrant.route and entrant.route.protocol):
        yield entrant
        return
    with ScriptedModel(Script(commands)) as model:
        route = replace(entrant.route, base_url=model.base_url(entrant.route.protocol), api_key=None)
        yield replace(entrant, route=route, scripted=True)


def applying(patch: bytes) -> list[str]:
    """Shell commands with which the scripted model makes a change."""
    escaped = "".join(chr(b) if b == 10 or (32 <= b < 127 and b not in b"'\\") else f"\\0{b:03o}" for b in patch)
    return ["git log --oneline && ls", f"printf '%b' '{escaped}' | git apply --whitespace=nowarn", "git status --short"]
