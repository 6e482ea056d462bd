"""Working out set-up and test commands from a repository."""

import json
import shlex
import tomllib
from dataclasses import dataclass

from harness.records.task import Planted
from harness.tasks.snapshot import Snapshot

PYTEST = "python -m pytest -q --rootdir=. --maxfail=0 -p no:cacheprovider --tb=short --junitxml={report} {files}"
_PLANTED_PYTEST = "\n\ndef test_{name}():\n    assert False\n"
_PLANTED_NODE = "\nimport('node:test').then(({ test }) => test('{name}', () => { throw new Error() }));\n"


@dataclass(frozen=True)
class Recipe:
    setup: list[str]
    command: str | None
    planted: Planted | None


def detect(snapshot: Snapshot, test_modules: list[str]) -> Recipe:
    if not test_modules:
        return Recipe([], None, None)
    first, paths = test_modules[0], set(snapshot.paths())
    if first.endswith(".py"):
        return Recipe(_python_setup(snapshot, paths), PYTEST, Planted(file=first, text=_PLANTED_PYTEST))
    if "package.json" in paths:
        package = json.loads(snapshot.read("package.json"))
        needs_install = package.get("dependencies") or package.get("devDependencies")
        command = "node --test --test-reporter=junit --test-reporter-destination={report} {files}"
        return Recipe(["npm install"] if needs_install else [], command, Planted(file=first, text=_PLANTED_NODE))
    return Recipe([], None, None)


def _python_setup(snapshot: Snapshot, paths: set[str]) -> list[str]:
    project = tomllib.loads(snapshot.read("pyproject.toml").decode()) if "pyproject.toml" in paths else {}
    wanted = ["pytest"]
    for name in ("test", "tests"):
        wanted += [entry for entry in project.get("dependency-groups", {}).get(name, []) if isinstance(entry, str)]
        wanted += project.get("project", {}).get("optional-dependencies", {}).get(name, [])
    if "project" in project or "setup.py" in paths:
        wanted += ["-e", "."]
    return ['python3 -m venv "$HARNESS_ENV"', f"SETUPTOOLS_SCM_PRETEND_VERSION=0 pip install {shlex.join(wanted)}"]
