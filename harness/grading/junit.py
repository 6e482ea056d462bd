"""Test results from a structured report: JUnit XML, or the JSON of jest and vitest."""

import json
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from harness.records.trace import TestOutcome

_WORST_FIRST: list[TestOutcome] = ["failed", "skipped", "passed"]
_JEST: dict[str, TestOutcome] = {"passed": "passed", "failed": "failed"}


def read_results(report: bytes, root: str) -> dict[str, TestOutcome] | None:
    """Outcomes by test id; None if the report cannot be read. `root` is where the runner saw the tree."""
    try:
        return _worst(_jest_cases(report, root) if report.startswith(b"{") else _junit_cases(report, root))
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _worst(cases: Iterable[tuple[str, TestOutcome]]) -> dict[str, TestOutcome]:
    """Of tests that share an id, the worst counts."""
    results: dict[str, TestOutcome] = {}
    for name, outcome in cases:
        results[name] = min(outcome, results.get(name, outcome), key=_WORST_FIRST.index)
    return results


def _junit_cases(report: bytes, root: str) -> Iterator[tuple[str, TestOutcome]]:
    for case in ElementTree.fromstring(report).iter("testcase"):
        marks = {child.tag for child in case}
        name = "::".join(filter(None, (case.get("classname"), case.get("name", "").removeprefix(f"{root}/"))))
        yield name, "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"


def _jest_cases(report: bytes, root: str) -> Iterator[tuple[str, TestOutcome]]:
    for file in json.loads(report)["testResults"]:
        path = file["name"].removeprefix("file://").removeprefix(f"{root}/")
        if file.get("status") == "failed":  # all that shows of a file that does not load
            yield path, "failed"
        for case in file["assertionResults"]:
            name = " > ".join(filter(None, [*case["ancestorTitles"], case["title"]]))
            yield f"{path}::{name}".encode(errors="backslashreplace").decode(), _JEST.get(case["status"], "skipped")
