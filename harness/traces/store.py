"""Traces on disk: traces/<task>/<tier>/<attempt>/public_trace.json."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from harness.records.base import invalid
from harness.records.errors import InputError
from harness.records.trace import Trace
from harness.system.files import read_untrusted, write_atomic

TRACE_FILE = "public_trace.json"
MAX_TRACE_BYTES = 128 << 20
SUBMISSIONS = Path("submissions")


class Stored(NamedTuple):
    path: Path
    sha256: str  # of the file's bytes
    trace: Trace


def default_paths() -> list[Path]:
    """Where a board keeps its own traces and those that it was sent."""
    return [path for path in (Path("traces"), SUBMISSIONS) if path.exists()] or [Path("traces")]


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


def read_stored(path: Path) -> Stored:
    data = read_trace_bytes(path)
    return Stored(path, hashlib.sha256(data).hexdigest(), parse_trace(data, path))


def load_stored(paths: Sequence[Path]) -> list[Stored]:
    """The traces in `paths`. Copies of one file count once."""
    found: dict[str, Stored] = {}
    for stored in map(read_stored, find_traces(paths)):
        found.setdefault(stored.sha256, stored)
    return list(found.values())
