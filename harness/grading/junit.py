"""Test results from a JUnit XML report."""

from xml.etree import ElementTree

from harness.records.trace import TestOutcome

_WORST_FIRST: list[TestOutcome] = ["failed", "skipped", "passed"]


def read_junit(report: bytes) -> dict[str, TestOutcome] | None:
    """Outcomes by `classname::name`; None if the report cannot be read. Of tests that share an id, the worst counts."""
    try:
        root = ElementTree.fromstring(report)
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    results: dict[str, TestOutcome] = {}
    for case in root.iter("testcase"):
        marks = {child.tag for child in case}
        outcome: TestOutcome = (
            "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
        )
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        results[name] = min(outcome, results.get(name, outcome), key=_WORST_FIRST.index)
    return results
