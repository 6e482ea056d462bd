"""Every started attempt leaves a trace, even when the harness itself is killed."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from harness.gateway.ledger import read_ledger
from harness.records.base import Record
from harness.records.config import Tier
from harness.records.trace import Trace
from harness.scoring.energy_rates import rates_for
from harness.scoring.score import score
from harness.system.files import write_atomic
from harness.system.folders import state_dir
from harness.traces.sanitize import sanitize
from harness.traces.store import save_trace, trace_path


class Entry(Record):
    """What it takes to write an attempt's trace without the process that started it."""

    format: Literal[1] = 1
    trace: Trace
    tier: Tier
    traces: Path
    workdir: str


def ledger_path(attempt: str) -> Path:
    return state_dir("attempts", attempt) / "ledger.jsonl"


@contextmanager
def on_the_books(entry: Entry) -> Iterator[None]:
    """The entry stays, for `recover`, unless the block runs to its end."""
    path = state_dir("running") / f"{entry.trace.attempt}.json"
    with _owning(path, wait=True):
        write_atomic(path, entry.model_dump_json().encode())
        yield
        path.unlink()


def broken_off(entry: Entry, trace: Trace, reason: str, secrets: Sequence[str] = ()) -> Trace:
    """Keeps what was spent. A limit that the agent had already broken still stands."""
    if (ledger := ledger_path(trace.attempt)).exists():
        trace = trace.replace(calls=read_ledger(ledger))
    if trace.status not in ("capped", "timed_out"):
        trace = trace.replace(status="infra_error", status_reason=reason)
    clean = sanitize(trace.replace(diff=""), secrets, {}, {}, b"", entry.workdir)
    return clean.replace(diff=trace.diff)  # it is either still empty or already sanitized


def publish(entry: Entry, trace: Trace) -> Trace:
    """Scores a sanitized trace and saves it."""
    tier, rates = entry.tier, {}
    # What a tier states holds for its own model, and for others only where the sheet has nothing.
    for model, asked in dict.fromkeys((call.model or "", call.requested_model) for call in trace.calls if call.tokens):
        stated = rates_for(model, tier.size, tier.energy)
        if found := stated if asked == tier.model else rates.get(model) or rates_for(model) or stated:
            rates[model] = found
    trace = score(trace.replace(energy=trace.energy.replace(rates=rates)))
    save_trace(entry.traces, trace)
    return trace


def recover() -> list[Trace]:
    """Writes the traces of attempts whose process has died."""
    recovered = []
    for path in sorted(state_dir("running").glob("*.json")):
        with _owning(path, wait=False) as owned:
            if owned and path.exists():
                entry = Entry.model_validate_json(path.read_bytes())
                trace = entry.trace
                if not trace_path(entry.traces, trace.task.id, trace.tier.name, trace.attempt).exists():
                    recovered.append(publish(entry, broken_off(entry, trace, "the harness was killed")))
                path.unlink()
    return recovered


@contextmanager
def _owning(entry_path: Path, *, wait: bool) -> Iterator[bool]:
    """Locks the attempt's folder. The kernel lets go when its holder dies."""
    folder = os.open(state_dir("attempts", entry_path.stem), os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            owned = True
        except BlockingIOError:
            owned = False
        yield owned
    finally:
        os.close(folder)
