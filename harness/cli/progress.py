"""Attempts as they run, and the table that closes a run."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.attempt import Attempt
from harness.cli.output import note, print_table, say
from harness.records.trace import Trace
from harness.scoring import units
from harness.workflows.run import Watcher


@contextmanager
def progress(total: int) -> Iterator[Watcher]:
    """A line for each attempt that ends; on a terminal also a live line for each under way."""
    told = 0

    def tell(_: Sequence[Attempt], done: Sequence[Trace]) -> None:
        nonlocal told
        for trace in done[told:]:
            told += 1
            note(f"[{told}/{total}] {trace.task.id} {trace.tier.name}: {trace.verdict or trace.status}, {_why(trace)}")

    if not sys.stderr.isatty():
        yield tell
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stderr=False) as live:

        def show(running: Sequence[Attempt], done: Sequence[Trace]) -> None:
            if len(done) > told:
                live.update("", refresh=True)
                tell(running, done)
            live.update(Text("\n".join(map(_under_way, running)), style="cyan"), refresh=True)

        yield show


def print_results(traces: Sequence[Trace]) -> None:
    numbers = ["F1", "Tokens", "Cost", "Energy", "Time", "Score"]
    print_table(["Task", "Tier", "Status", "Verdict", *numbers, "Labels"], map(_row, traces), right=numbers)
    if any(not trace.tier.local and not trace.tier.control for trace in traces):
        say("~ marks joules estimated from tokens.")


def _why(trace: Trace) -> str:
    return "; ".join(filter(None, (trace.status_reason, trace.verdict and trace.verdict_reason)))


def _under_way(attempt: Attempt) -> str:
    gateway = attempt.gateway
    spent = f"  {gateway.tokens:,} tokens  {units.dollars(gateway.usd)}" if gateway else ""
    return f"{attempt.task.task.id} {attempt.entrant.agent.name}  {attempt.phase}{spent}"


def _row(trace: Trace) -> list[str]:
    usage, energy = trace.usage, trace.energy
    counts = [usage.input, usage.cache_read, usage.cache_write, usage.output]
    at_least = "≥" if usage.lower_bound else ""
    estimate = f"~{units.joules(energy.estimated.central)}" if energy.estimated.central else units.UNKNOWN
    return [
        trace.task.id + (" (unconfirmed)" if trace.task.unconfirmed else ""),
        trace.tier.name,
        trace.status,
        trace.verdict or units.UNKNOWN,
        units.fraction(trace.attention.f1 if trace.attention else None),
        at_least + units.count(None if usage.output is None else sum(filter(None, counts))),
        at_least + units.dollars(trace.usd),
        units.joules(energy.measured.joules) if trace.tier.local else estimate,
        units.duration(trace.wall_s),
        units.fraction(trace.joule_score),
        ", ".join([*trace.labels, *(["reported"] if usage.source == "reported" else [])]),
    ]
