"""A task's pre-fix tree and its merged fix."""

import io
import marshal
import os
from dataclasses import dataclass
from pathlib import Path

from harness.records.errors import InputError
from harness.system.changes import File, Files, commit_files, make_patch
from harness.system.files import built_once
from harness.system.folders import cache_dir
from harness.system.git import GitError, git, init, nul_split
from harness.tasks.catalog import Task
from harness.tasks.mirror import fetch

_SUBMODULE = b"160000"


@dataclass(frozen=True)
class Snapshot:
    git_dir: Path  # its index holds the pre-fix tree
    fix: Files  # the files that the fix changed, as it left them

    def paths(self) -> list[str]:
        return nul_split(git(self.git_dir, "ls-files", "-z"))

    def read(self, path: str) -> bytes:
        return git(self.git_dir, "cat-file", "blob", f":0:{path}")

    def check_out(self, tree: Path) -> None:
        tree.mkdir(parents=True)
        git(self.git_dir, "checkout-index", "--all", work_tree=tree)


def snapshot(task: Task) -> Snapshot:
    git_dir = built_once(_folder(task), lambda folder: _build(task, folder))
    fix = marshal.loads((git_dir / "fix").read_bytes())
    return Snapshot(git_dir, {path: File(*file) if file else None for path, file in fix.items()})


def cached_fix_patch(task: Task) -> bytes | None:
    """The human diff, if it can be had with no network."""
    path = _folder(task) / "fix.patch"
    return path.read_bytes() if path.exists() else task.own_patch


def _folder(task: Task) -> Path:
    return cache_dir("snapshots") / task.source_digest[:20]


def _build(task: Task, git_dir: Path) -> None:
    manifest = task.manifest
    init(git_dir)
    if manifest.repo and manifest.base_commit:
        base = manifest.base_commit
        (git_dir / "objects/info/alternates").write_text(f"{fetch(manifest.repo, base)}/objects\n")
    elif task.own_tree:
        (base,) = commit_files(git_dir, task.own_tree)
    else:
        raise InputError(f"{task.id} has no pre-fix tree: it needs `repo` in its task.toml, or a repo/ folder.")
    if manifest.repo and manifest.fix_commit:
        fetch(manifest.repo, fixed := manifest.fix_commit)
    else:
        fixed = _patched(task, git_dir, base)
    old, new = _changed_files(git_dir, base, fixed)
    if not new:
        raise InputError(f"The fix of {task.id} changes no file.")
    git(git_dir, "read-tree", base)
    (git_dir / "fix").write_bytes(marshal.dumps({path: file and tuple(file) for path, file in new.items()}))
    (git_dir / "fix.patch").write_bytes(make_patch(old, new))


def _patched(task: Task, git_dir: Path, base: str) -> str:
    if not task.own_patch:
        raise InputError(f"{task.id} has no fix: it needs `fix_commit` in its task.toml, or a fix.patch.")
    git(git_dir, "read-tree", base)
    try:
        git(git_dir, "apply", "--cached", "--whitespace=nowarn", stdin=task.own_patch)
    except GitError as error:
        raise InputError(f"{task.folder / 'fix.patch'} does not apply to the pre-fix tree: {error}") from error
    return git(git_dir, "write-tree").decode().strip()


def _changed_files(git_dir: Path, base: str, fixed: str) -> tuple[Files, Files]:
    fields = git(git_dir, "diff-tree", "-r", "-z", "--no-renames", base, fixed).split(b"\0")[:-1]
    entries = {os.fsdecode(path): line[1:].split() for line, path in zip(fields[::2], fields[1::2], strict=True)}

    def side(index: int) -> Files:
        present = {path: entry for path, entry in entries.items() if entry[index] not in (b"000000", _SUBMODULE)}
        ids = b"".join(entry[index + 2] + b"\n" for entry in present.values())
        blobs = io.BytesIO(git(git_dir, "cat-file", "--batch=%(objectsize)", stdin=ids))
        files = {
            path: File(e[index].decode(), blobs.read(int(blobs.readline()) + 1)[:-1]) for path, e in present.items()
        }
        return {path: files.get(path) for path, entry in entries.items() if _SUBMODULE not in entry[:2]}

    return side(0), side(1)
