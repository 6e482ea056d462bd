"""task.toml."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from harness.records.base import Name, Record

Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]


class Environment(Record):
    """What is left out is worked out from the repository."""

    image: str | None = None
    setup: list[str] | None = None  # shell commands, run once with a network
    bundled_python: bool = False  # use the harness's own Python and pytest, with no set-up


class Planted(Record):
    """A test that must fail, appended to a test file. `{name}` becomes a random word."""

    file: str
    text: str


class Tests(Record):
    command: str | None = None  # shell; writes JUnit XML to {report}; {files} are the test files
    planted: Planted | None = None
    timeout_s: Annotated[float, Field(gt=0)] = 900
    files: list[str] | None = None  # the merged fix's test files, which the agent never sees
    fail_to_pass: list[str] = []
    pass_to_pass: list[str] = []


class Manifest(Record):
    """The tree and its fix come from a repository, or else from repo/ and fix.patch beside this file."""

    format: Literal[1] = 1
    title: str | None = None
    suites: list[Name] = []
    repo: str | None = None
    base_commit: Commit | None = None
    fix_commit: Commit | None = None
    filed: date | None = None
    draft: bool = False  # the report came from the fix's own description
    unconfirmed: bool = False
    retired: str | None = None  # the reason
    environment: Environment = Environment.model_construct()
    tests: Tests = Tests.model_construct()

    @model_validator(mode="after")
    def _repo_has_base(self) -> Self:
        if self.repo and not self.base_commit:
            raise ValueError("`repo` needs `base_commit`")
        return self
