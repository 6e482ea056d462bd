"""Writing traces in other tools' formats."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.records.errors import InputError
from harness.records.trace import Trace
from harness.system.files import write_atomic
from harness.traces.exports import atif, swebench_prediction
from harness.traces.store import find_traces, load_trace, score_untrusted


def export(paths: Sequence[Path], kind: str, out: Path, warn: Callable[[str], None]) -> list[Path]:
    traces = {(t.task.id, t.tier.name, t.attempt): t for t in map(load_trace, find_traces(paths))}
    if not traces:
        raise InputError(f"No trace in {', '.join(map(str, paths))}. `harness run` writes them.")
    ordered = sorted(map(score_untrusted, traces.values()), key=lambda trace: (trace.started_at, trace.attempt))
    files = _trajectories(ordered) if kind == "atif" else _predictions(ordered, warn)
    for name, text in files.items():
        write_atomic(out / name, text.encode())
    return [out / name for name in sorted(files)]


def _trajectories(traces: Sequence[Trace]) -> dict[str, str]:
    return {f"{t.task.id}/{t.tier.name}/{t.attempt}/trajectory.json": json.dumps(atif(t)) + "\n" for t in traces}


def _predictions(traces: Sequence[Trace], warn: Callable[[str], None]) -> dict[str, str]:
    """SWE-bench keeps one prediction for each instance, so a tier's nth attempts go in its nth file."""
    repeats: Counter[tuple[str, str, bool]] = Counter()
    files: defaultdict[str, str] = defaultdict(str)
    for trace in traces:
        if trace.status == "infra_error":
            warn(f"Left out {trace.attempt}: an infrastructure error has no result.")
            continue
        if trace.diff_encoding != "utf-8":
            warn(f"The diff of {trace.attempt} is not UTF-8, which predictions cannot hold. It may not apply.")
        simulated = "simulated" in trace.labels
        repeats[cell := (trace.tier.name, trace.task.id, simulated)] += 1
        name = f"{trace.tier.name}{'.simulated' if simulated else ''}.{repeats[cell]}.jsonl"
        files[name] += json.dumps(swebench_prediction(trace)) + "\n"
    return files
