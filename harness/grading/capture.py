"""What an agent changed, read from its files once it has stopped."""

import filecmp
import os
from collections.abc import Collection
from dataclasses import dataclass, field

from harness.sandbox.workspace import Unscannable, Workspace
from harness.scoring.patches import public_path
from harness.system.changes import File, empty_git_dir, make_patch, read_file
from harness.system.git import GitError, git, nul_join, nul_split

MAX_CHANGED_FILES = 20_000
MAX_CHANGED_BYTES = 128 << 20
MAX_PATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class Changes:
    paths: list[str] = field(default_factory=list)  # as traces hold them
    old: dict[str, File | None] = field(default_factory=dict)
    new: dict[str, File | None] = field(default_factory=dict)
    patch: bytes = b""
    withheld: str | None = None  # then there is no patch


def capture(workspace: Workspace, fix_paths: Collection[str]) -> Changes:
    """Commits, staging and nested repositories make no difference. Files that the baseline ignores stay out."""
    try:
        touched = [path for path in workspace.changed() if path and ".git" not in path.lower().split("/")]
    except Unscannable as error:
        return Changes(withheld=f"the tree cannot be read: {error}")
    old, new, oversize = dict[str, File | None](), dict[str, File | None](), []
    budget = MAX_CHANGED_BYTES
    for path in _counted(workspace, touched, fix_paths):
        if len(new) > MAX_CHANGED_FILES:
            break
        size = workspace.size(path)
        if size > budget:
            before = workspace.baseline.tree / path
            if not (before.is_file() and filecmp.cmp(before, workspace.tree / path, shallow=False)):
                oversize.append(path)
            continue
        files = read_file(workspace.baseline.tree, path), read_file(workspace.tree, path)
        if files[0] != files[1]:
            old[path], new[path] = files
            budget -= size
    paths = sorted(map(public_path, [*new, *oversize]))
    if oversize or len(paths) > MAX_CHANGED_FILES:
        reason = f"the changes are past the limit of {MAX_CHANGED_BYTES >> 20} MB or {MAX_CHANGED_FILES:,} files"
        return Changes(paths[:MAX_CHANGED_FILES], withheld=reason)
    try:
        patch = make_patch(old, new) if new else b""
    except GitError as error:
        if "invalid path" not in str(error):
            raise
        return Changes(paths, withheld="it holds a path that git refuses")
    if len(patch) > MAX_PATCH_BYTES:
        return Changes(paths, withheld=f"it is past the limit of {MAX_PATCH_BYTES >> 20} MB")
    return Changes(paths, old, new, patch)


def _counted(workspace: Workspace, paths: list[str], fix_paths: Collection[str]) -> list[str]:
    """By the baseline's rules, so that an agent cannot hide a change by ignoring it."""
    baseline = workspace.baseline
    if not paths:
        return []
    listed = git(
        empty_git_dir(),
        *("-c", f"core.excludesFile={baseline.folder / 'litter'}", "check-ignore", "--no-index", "-z", "--stdin"),
        stdin=nul_join([f"./{path}" for path in paths]),  # a leading colon would be read as magic
        work_tree=baseline.ignore_rules,
        ok=(0, 1),
    )
    ignored = {os.path.normpath(path) for path in nul_split(listed)}
    ignored -= {*fix_paths, *nul_split((baseline.folder / "ignored-yet-tracked").read_bytes())}
    return [path for path in paths if path not in ignored]
