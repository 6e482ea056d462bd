"""Attempts of one tier on some tasks."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from harness.agents.install import install
from harness.agents.tiers import find_agent, load_config
from harness.attempt import Attempt, Entrant
from harness.records.trace import Limits, SandboxKind, SweepPlace, Trace
from harness.sandbox.choose import choose_sandbox
from harness.tasks.catalog import select_tasks
from harness.tasks.prepare import prepare_task
from harness.workflows.entrants import applying, check_program, on_script, route_for

# Called a few times a second with the attempts under way and the traces so far.
Watcher = Callable[[Sequence[Attempt], Sequence[Trace]], None]


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.urandom(3).hex()}"


@contextmanager
def planned(
    patterns: Sequence[str],
    tier: str,
    *,
    limits: Limits,
    traces: Path,
    repeats: int = 1,
    temperature: float | None = None,
    sandbox_kind: SandboxKind | None = None,
    scripted: bool = False,
) -> Iterator[list[Attempt]]:
    """Checks and prepares all that the attempts need, cheapest first."""
    config = load_config()
    tasks, agent = select_tasks(patterns), find_agent(tier, config)
    if temperature is not None:
        agent = replace(agent, tier=agent.tier.replace(temperature=temperature))
    route = route_for(agent, config, limits.cap_usd, scripted=scripted)
    trusted = all(task.is_sample for task in tasks) and agent.is_bundled and (agent.adapter.control or scripted)
    sandbox = choose_sandbox(sandbox_kind, trusted=trusted)
    traces.mkdir(parents=True, exist_ok=True)
    entrant = Entrant(agent, install(agent), route, limits.replace(cap_usd=route.cap_usd) if route else limits)
    with ExitStack() as servers:
        pairs = []
        for task in tasks:
            prepared = prepare_task(task, sandbox)
            check_program(sandbox, entrant, prepared)
            script = on_script(entrant, applying(prepared.fix_patch))
            pairs.append((prepared, servers.enter_context(script) if scripted else entrant))
        sweep, order = new_id(), [(repeat, pair) for repeat in range(1, repeats + 1) for pair in pairs]
        yield [
            Attempt(f"{sweep}-{number}", *pair, sandbox, traces, SweepPlace(id=sweep, number=number, repeat=repeat))
            for number, (repeat, pair) in enumerate(order, 1)
        ]


def run_attempts(attempts: Sequence[Attempt], jobs: int, watch: Watcher) -> list[Trace]:
    """On Ctrl-C, those under way stop and write their traces, and no more start."""
    waiting, traces = list(reversed(attempts)), list[Trace]()
    running: dict[Future[Trace], Attempt] = {}
    with ThreadPoolExecutor(jobs) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < jobs:
                    attempt = waiting.pop()
                    running[pool.submit(attempt.run)] = attempt
                for future in wait(running, 0.25, FIRST_COMPLETED).done:
                    del running[future]
                    traces.append(future.result())
                watch(list(running.values()), traces)
        finally:
            for attempt in running.values():
                attempt.cancel()
    return sorted(traces, key=lambda trace: trace.sweep.number if trace.sweep else 0)
