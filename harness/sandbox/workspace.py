"""Writable copies of a task's tree. A large one is kept between attempts, and only what changed is put back."""

import fcntl
import itertools
import marshal
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.records.errors import InfraError
from harness.sandbox.base import Sandbox, Toolchain, stand_in_user
from harness.system.files import remove
from harness.system.git import git

COPY_AFRESH_BELOW = 2000  # entries
MAX_NEW_ENTRIES = 500_000

# Per path: mode, inode and change time. No unprivileged process can set a change time, so no edit can hide.
Marks = dict[str, tuple[int, int, int]]


@dataclass(frozen=True)
class Baseline:
    """A task's tree after set-up, which no job ever sees, and the tools that go with it."""

    folder: Path
    toolchain: Toolchain
    movable: bool = True  # on the host, installed packages point at the one path where set-up ran

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def ignore_rules(self) -> Path:
        """A tree of nothing but the baseline's .gitignore files."""
        return self.folder / "ignore-rules"

    def holds(self, text: bytes) -> bool:
        """Whether a committed file has the longest line of `text`. A \\E would break git's quoting of it."""
        line, search = max(re.split(rb"[\n\0]|\\E", text), key=len), ("grep", "-lF", "-f-", "--cached")
        return bool(git(self.tree / ".git", *search, stdin=line, work_tree=self.tree, ok=(0, 1)))

    def slot(self, number: int) -> Path:
        return self.folder / f"slot-{number}"


class Unscannable(Exception):
    """The tree is past the limits on entries or path length."""


class Workspace:
    def __init__(self, sandbox: Sandbox, baseline: Baseline, slot: Path) -> None:
        self.baseline = baseline
        self.tree = slot
        self._user = stand_in_user(sandbox, slot)
        self._marks: Marks = {}
        self._changed: dict[str, int] | None = None  # each path's mode; 0 if it is gone

    def changed(self) -> list[str]:
        """Every path that may differ from the baseline, parents first. No job may be running."""
        self._changed = None
        now = _scan(self.tree, len(self._marks) + MAX_NEW_ENTRIES)
        marks = self._marks
        paths = [path for path, mark in now.items() if marks.get(path) != mark] + list(marks.keys() - now.keys())
        self._changed = {path: now[path][0] if path in now else 0 for path in sorted(paths)}
        return list(self._changed)

    def size(self, path: str) -> int:
        """Of a changed path that is now a plain file; else 0."""
        return os.lstat(self.tree / path).st_size if stat.S_ISREG((self._changed or {})[path]) else 0

    def restore(self) -> None:
        """Puts back what `changed` last found, or else everything."""
        changed, self._changed = self._changed, None
        if changed is None:
            self._copy_afresh()
            return
        known = [path for path in changed if path in self._marks]
        folders = [path for path in known if stat.S_ISDIR(self._marks[path][0])]
        standing = {path for path in folders if stat.S_ISDIR(changed[path])}
        doomed = changed.keys() - standing
        # What lies below a doomed path goes with it, and must not be reached through a link in its place.
        remove(*(self.tree / path for path in doomed if os.path.dirname(path) not in doomed))
        for path in known:
            if stat.S_ISDIR(self._marks[path][0]):
                (self.tree / path).mkdir(exist_ok=True)
            else:
                shutil.copy2(self.baseline.tree / path, self.tree / path, follow_symlinks=False)
        for path in folders:
            shutil.copystat(self.baseline.tree / path, self.tree / path)
        self.hand_over(known)
        self._marks.update({path: _mark(os.lstat(self.tree / path)) for path in known})

    def hand_over(self, paths: Iterable[str]) -> None:
        """Gives files that the harness wrote, and their folders, to the sandbox's user."""
        if not self._user:
            return
        for path in {part for name in paths for part in (Path(name), *Path(name).parents)}:
            full = self.tree / path
            inside_tree = os.path.realpath(full.parent) == str(full.parent)
            if inside_tree and os.path.lexists(full) and full.lstat().st_uid != self._user[0]:
                os.lchown(full, *self._user)

    def _copy_afresh(self) -> None:
        remove(self.tree)
        copy_tree(self.baseline.tree, self.tree)
        if self._user:
            subprocess.run(["chown", "-hR", "{}:{}".format(*self._user), self.tree], check=True)
        self._marks = _scan(self.tree, 10**9)


@contextmanager
def lease(sandbox: Sandbox, baseline: Baseline) -> Iterator[Workspace]:
    """A workspace that equals the baseline, for this caller alone."""
    with _free_slot(baseline) as slot:
        workspace = Workspace(sandbox, baseline, slot)
        # Gone while the slot is in use: after a crash a sandbox may still be writing there, so it is made anew.
        saved = slot.with_suffix(".marks")
        if saved.exists():
            workspace._marks = marshal.loads(saved.read_bytes())
            saved.unlink()
            try:
                workspace.changed()
            except (Unscannable, OSError):
                workspace._marks = {}
        workspace.restore()
        yield workspace
        if len(workspace._marks) >= COPY_AFRESH_BELOW:
            (draft := slot.with_suffix(".draft")).write_bytes(marshal.dumps(workspace._marks))
            draft.replace(saved)


def copy_tree(source: Path, target: Path) -> None:
    done = subprocess.run(["cp", "-RPp", source, target], capture_output=True, text=True)
    if done.returncode:
        raise InfraError(f"The task's tree could not be copied: {done.stderr.strip()[-300:]}")


@contextmanager
def _free_slot(baseline: Baseline) -> Iterator[Path]:
    for number in itertools.count():
        with baseline.slot(number).with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (fcntl.LOCK_NB if baseline.movable else 0))
            except BlockingIOError:
                continue
            yield baseline.slot(number)
            return


def _mark(info: os.stat_result) -> tuple[int, int, int]:
    return info.st_mode, info.st_ino, info.st_ctime_ns


def _scan(tree: Path, limit: int) -> Marks:
    """Follows no link, and unlocks what a job made unreadable."""
    if tree.is_symlink() or not tree.is_dir():  # only a job on the host can do that
        remove(tree)
        tree.mkdir()
    marks = {"": _mark(tree.lstat())}
    folders = [""]
    while folders:
        folder = folders.pop()
        prefix = f"{folder}/" if folder else ""
        if len(marks) > limit or len(os.fsencode(folder)) > 2048:
            raise Unscannable(f"it holds over {MAX_NEW_ENTRIES:,} new files, or a path of over 2,048 bytes")
        if marks[folder][0] & 0o700 != 0o700:
            os.chmod(f"{tree}/{folder}", marks[folder][0] | 0o700)
        with os.scandir(f"{tree}/{folder}") as entries:
            for entry in entries:
                info = entry.stat(follow_symlinks=False)
                marks[prefix + entry.name] = info.st_mode, info.st_ino, info.st_ctime_ns
                if stat.S_ISDIR(info.st_mode):
                    folders.append(prefix + entry.name)
                elif not info.st_mode & stat.S_IRUSR:
                    os.chmod(entry.path, info.st_mode | stat.S_IRUSR)
    return marks
