"""package.json and pyproject.toml, which can hold both part of a fix and a test runner's settings."""

import json
import tomllib
from typing import Any

import tomli_w

from harness.system.changes import LINK, File

_NODE_RUNNERS = ("scripts", "config", "jest", "jest-junit", "babel", "mocha", "ava", "tap", "nyc", "c8")
_PYTHON_RUNNERS = ("pytest", "coverage")  # below [tool]


def with_test_settings(path: str, own: File | None, merged: File | None) -> File | None:
    """The agent's file with the merged fix's test settings. Of any other file, the merged fix's version."""
    name = path.rpartition("/")[2]
    if name not in ("package.json", "pyproject.toml") or not own or own.mode == LINK:
        return merged
    try:
        text, wanted = own.data.decode("utf-8-sig"), merged.data.decode("utf-8-sig") if merged else ""
        if name == "package.json":
            table = json.loads(text)
            changed = _take(_NODE_RUNNERS, table, json.loads(wanted or "{}"))
            return File(own.mode, json.dumps(table, indent=2).encode()) if changed else own
        table = tomllib.loads(text)
        changed = _take(_PYTHON_RUNNERS, table.setdefault("tool", {}), tomllib.loads(wanted).get("tool", {}))
        return File(own.mode, tomli_w.dumps(table).encode()) if changed else own
    except (ValueError, TypeError, AttributeError, RecursionError):  # one of them is malformed
        return merged


def _take(keys: tuple[str, ...], table: dict[str, Any], source: dict[str, Any]) -> bool:
    """Makes `table` agree with `source` on `keys`. Whether that changed it."""
    had = {key: table.pop(key) for key in keys if key in table}
    table |= (wanted := {key: source[key] for key in keys if key in source})
    return had != wanted
