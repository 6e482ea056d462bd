"""Finding and reading tasks: the working folder's tasks/, then the bundled ones."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import tomli_w

from harness.records.base import load_toml
from harness.records.errors import InputError, suggestion
from harness.records.task import Manifest
from harness.system.changes import Files, read_file
from harness.system.files import write_atomic
from harness.system.folders import bundled

MANIFEST, REPORT = "task.toml", "issue.md"
MAX_REPORT_BYTES = 100_000  # the prompt is one argument, and Linux allows those 128 KiB


@dataclass(frozen=True)
class Task:
    id: str
    folder: Path
    manifest: Manifest
    report: str

    @property
    def is_sample(self) -> bool:
        """All of its code ships with the harness."""
        return self.manifest.repo is None and self.folder.parent == bundled("tasks")

    @cached_property
    def own_tree(self) -> Files:
        """repo/, for a task that has no repository."""
        root = self.folder / "repo"
        paths = (path.relative_to(root) for path in sorted(root.rglob("*")))
        names = [path.as_posix() for path in paths if not {"__pycache__", ".git", ".pytest_cache"} & set(path.parts)]
        return {name: file for name in names if (file := read_file(root, name))}

    @cached_property
    def own_patch(self) -> bytes | None:
        """fix.patch, for a task that has no fix commit."""
        path = self.folder / "fix.patch"
        return path.read_bytes() if path.is_file() else None

    @cached_property
    def source_digest(self) -> str:
        """Of the pre-fix tree and the fix."""
        tree = self.manifest.base_commit or [(path, *file) for path, file in self.own_tree.items() if file]
        return hashlib.sha256(ascii((tree, self.manifest.fix_commit or self.own_patch)).encode()).hexdigest()

    @cached_property
    def digest(self) -> str:
        """Of all that can change a result. Titles, addresses and retirement cannot."""
        grading = self.manifest.model_dump(include={"environment", "tests"}, exclude_defaults=True, mode="json")
        content = json.dumps([self.source_digest, self.report, grading], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()


def task_folders() -> dict[str, Path]:
    roots = (bundled("tasks"), Path("tasks").resolve())
    return dict(
        sorted({path.parent.name: path.parent for root in roots for path in root.glob(f"*/{MANIFEST}")}.items())
    )


def all_tasks() -> dict[str, Task]:
    return {name: load_task(folder) for name, folder in task_folders().items()}


def find_task(name: str) -> Task:
    folders = task_folders()
    if name not in folders:
        raise InputError(f"There is no task {name!r}. {suggestion(name, folders)} `harness task list` shows them all.")
    return load_task(folders[name])


def select_tasks(patterns: Iterable[str]) -> list[Task]:
    """By id, glob or suite. A retired task is chosen by its id alone."""
    folders = task_folders()
    chosen: dict[str, Task] = {}
    for pattern in patterns:
        live = [] if pattern in folders else [task for task in all_tasks().values() if not task.manifest.retired]
        matches = [task for task in live if fnmatchcase(task.id, pattern) or pattern in task.manifest.suites]
        chosen |= {task.id: task for task in matches or [find_task(pattern)]}
    return list(chosen.values())


def load_task(folder: Path) -> Task:
    manifest = load_toml(Manifest, folder / MANIFEST)
    return Task(folder.name, folder, manifest, read_report(folder / REPORT))


def read_report(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_REPORT_BYTES:
            raise InputError(f"{path}: a bug report may have {MAX_REPORT_BYTES:,} bytes at most.")
        report = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. It should hold the bug report.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    if not report or "\0" in report:
        raise InputError(f"{path}: it should hold the bug report, as UTF-8 text.")
    return report


def save_task(task: Task) -> None:
    fields = {"format": task.manifest.format} | task.manifest.model_dump(exclude_defaults=True, exclude_none=True)
    write_atomic(task.folder / REPORT, f"{task.report}\n".encode())
    write_atomic(task.folder / MANIFEST, tomli_w.dumps(fields, multiline_strings=True).encode())
