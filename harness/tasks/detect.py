"""Working out set-up and test commands from a repository."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath

from harness.records.task import Planted
from harness.scoring.paths import is_test_module
from harness.system.files import cache_key, write_atomic
from harness.tasks.snapshot import Snapshot

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_DEFINES_TESTS = re.compile(r"(?m)^[ \t]*((async )?def test|(await )?(test|it|describe|suite)[(.])")
_DATA = re.compile(r"(^|/)(_*fixtures?_*|(test)?data|__mocks__)/|conftest\.py$")


@dataclass(frozen=True)
class Recipe:
    files: list[str]  # the hidden test files
    setup: list[str] = field(default_factory=list)
    dependencies: str | None = None  # equal for commits whose set-up installs the same
    runner: str = ""
    command: str | None = None
    plants: list[tuple[str, str]] = field(default_factory=list)  # a file, and a failing test to append to it

    @property
    def planted(self) -> list[Planted]:
        return [Planted(file=file, text=text) for file, text in self.plants]


def detect(snapshot: Snapshot, files: list[str]) -> Recipe:
    """Kept with the snapshot for as long as the rules stay the same, so that a run never reads the tree."""
    rules = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("detect*.py"))]
    cached = snapshot.git_dir / f"recipe-{cache_key(files, rules)}.json"
    if not cached.exists():
        write_atomic(cached, json.dumps(asdict(_work_out(snapshot, files))).encode())
    return Recipe(**json.loads(cached.read_bytes()))


def folders_above(path: str) -> list[str]:
    """As prefixes, nearest first: "a/b/", "a/", ""."""
    return [f"{parent}/".removeprefix("./") for parent in PurePosixPath(path).parents]


def nearest(snapshot: Snapshot, path: str, names: Iterable[str]) -> str | None:
    """The nearest folder above `path` that holds one of `names`."""
    return next((folder for folder in folders_above(path) for name in names if folder + name in snapshot.paths), None)


def _work_out(snapshot: Snapshot, files: list[str]) -> Recipe:
    from harness.tasks.detect_node import node_recipe
    from harness.tasks.detect_python import python_recipe

    texts = snapshot.texts(files) | {path: f.data.decode(errors="replace") for path, f in snapshot.fix.items() if f}
    code = [path for path in files if _CODE.search(path) and path in texts and snapshot.fix.get(path, True)]
    homes = {
        path: (True, nearest(snapshot, path, ("pyproject.toml", "setup.py", "setup.cfg")))
        if path.endswith(".py")
        else (False, nearest(snapshot, path, ("package.json",)))
        for path in code
        if is_test_module(path) or (_DEFINES_TESTS.search(texts[path]) and not _DATA.search(path))
    }
    if not homes:
        return Recipe(files)
    # One command runs one package's tests: those of the package with the most.
    home = Counter(homes.values()).most_common(1)[0][0]
    modules = {path: texts[path] for path in homes if homes[path] == home}
    try:
        return (python_recipe if home[0] else node_recipe)(snapshot, files, home[1] or "", modules)
    except (TypeError, AttributeError, KeyError) as error:  # the manifest can still say what to run
        print(f"The project's settings do not have the usual shape ({error}).", file=sys.stderr)
        return Recipe(files)
