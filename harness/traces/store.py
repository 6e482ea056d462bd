"""Traces on disk: traces/<task>/<tier>/<attempt>/public_trace.json."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from harness.records.base import invalid
from harness.records.errors import InputError
from harness.records.trace import Trace
from harness.system.files import read_untrusted, write_atomic

TRACE_FILE = "public_trace.json"
MAX_TRACE_BYTES = 128 << 20


def trace_path(root: Path, task: str, tier: str, attempt: str) -> Path:
    return root / task / tier / attempt / TRACE_FILE


def save_trace(root: Path, trace: Trace) -> Path:
    """Atomic, and never over an existing trace."""
    path = trace_path(root, trace.task.id, trace.tier.name, trace.attempt)
    write_atomic(path, trace.model_dump_json(indent=1).encode() + b"\n", overwrite=False)
    return path


def find_traces(paths: Iterable[Path]) -> Iterator[Path]:
    """The named files, and every trace below the named folders, each once."""
    seen = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        real = os.path.realpath(path)
        below = [os.path.join(folder, TRACE_FILE) for folder, _, files in os.walk(path) if TRACE_FILE in files]
        for found in sorted(below) if path.is_dir() else [str(path)]:
            if (identity := real + found.removeprefix(str(path))) not in seen:
                seen.add(identity)
                yield Path(found)


def read_trace_bytes(path: Path) -> bytes:
    data = read_untrusted(path, MAX_TRACE_BYTES)
    if data is None:
        raise InputError(f"{path}: not a readable plain file of at most {MAX_TRACE_BYTES >> 20} MB.")
    return data


def parse_trace(data: bytes, origin: Path) -> Trace:
    try:
        return Trace.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise invalid(Trace, error, str(origin)) from error


def load_trace(path: Path) -> Trace:
    return parse_trace(read_trace_bytes(path), path)
