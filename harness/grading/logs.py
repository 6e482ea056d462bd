"""Test results from a log, for SWE-bench instances, whose test names are what its own log parsers give."""

import re
from collections.abc import Iterator

from harness.records.task import LogParser, Tests
from harness.records.trace import TestOutcome

_OUTCOMES: dict[str, TestOutcome] = {
    **dict.fromkeys(("PASSED", "XFAIL", "ok", "OK"), "passed"),
    **dict.fromkeys(("FAILED", "ERROR", "FAIL", "F", "E"), "failed"),
    **dict.fromkeys(("SKIPPED", "skipped"), "skipped"),
}
_PYTEST = ("PASSED", "XFAIL", "FAILED", "ERROR", "SKIPPED")


def read_log(log: bytes, tests: Tests) -> dict[str, TestOutcome] | None:
    """By SWE-bench's rules: an expected failure passes, and a pass-to-pass test may be skipped."""
    assert tests.log_parser
    lines = re.split(r"\r\n?|\n", log.decode(errors="replace"))
    reader = {"django": _django, "sympy": _sympy}.get(tests.log_parser)
    results = {name: _OUTCOMES[word] for name, word in (reader(lines) if reader else _pytest(lines, tests.log_parser))}
    for name in tests.fail_to_pass + tests.pass_to_pass:
        if name not in results and name.count("[") > name.count("]"):  # published ids are cut off at a space
            outcomes = [outcome for whole, outcome in results.items() if whole.startswith(name)]
            if len({outcome == "passed" for outcome in outcomes}) == 1:
                results[name] = outcomes[0]
    excused = [name for name in tests.pass_to_pass if results.get(name) == "skipped"]
    return results | dict.fromkeys(excused, "passed") or None


def _pytest(lines: list[str], parser: LogParser) -> Iterator[tuple[str, str]]:
    for line in lines:
        if parser == "pytest_v2":
            line = re.sub(r"\[\d+m|[\x01-\x1f]", "", line)
        elif parser == "matplotlib":
            line = line.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3")
        words = (line.partition(" - ")[0] if line.startswith("FAILED") else line).split()
        if len(words) < 2:
            continue
        if words[0] in _PYTEST and line.startswith(words[0]):
            name = " ".join(words[1:]) if parser == "pytest_v2" else words[1]
            test, _, option = name.rpartition("]")[0].partition("[")
            if parser == "pytest_options" and re.fullmatch(r"/(?!/)[^*]*", option):
                name = f"{test}[/{option.rpartition('/')[2]}]"
            elif parser == "pytest_options" and option:
                name = f"{test}[{option}]"
            yield name, words[0]
        elif parser == "pytest_v2" and words[-1] in _PYTEST:
            yield " ".join(words[:-1]), words[-1]
        elif parser == "seaborn" and words[1] == "PASSED":
            yield words[0], words[1]


def _django(lines: list[str]) -> Iterator[tuple[str, str]]:
    running = None  # its "ok" comes on a later line if the test prints
    for line in map(str.strip, lines):
        name, dots, rest = line.rpartition(" ... ")
        word = "skipped" if rest.startswith("skipped") else rest.strip()
        running = line.partition(" ... ")[0] if dots else running
        if dots and word in _OUTCOMES:
            yield re.sub(r"^Applying \S+\.\.\.(?=test_)", "", name), word
        elif line.startswith(("FAIL: ", "ERROR: ")):
            yield line.split()[1], "FAIL"
        elif line.startswith("ok") and running:
            yield running, "ok"


def _sympy(lines: list[str]) -> Iterator[tuple[str, str]]:
    for words in map(str.split, lines):
        if len(words) > 1 and words[0].startswith("test_"):
            word = words[-2] if words[-1] in ("[OK]", "[FAIL]") else words[-1]  # a file's last test has its summary
            if word in ("ok", "F", "E"):
                yield words[0], word
