"""Making a task from a merged fix."""

import os
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.grading.hidden_tests import run_hidden_tests
from harness.records.errors import CheckFailed, InputError
from harness.records.task import Manifest
from harness.records.trace import SandboxKind, TestRun
from harness.sandbox.base import Sandbox
from harness.sandbox.choose import choose_sandbox
from harness.sandbox.jobs import log_tail
from harness.sandbox.workspace import lease
from harness.system.folders import cache_dir
from harness.system.git import git
from harness.tasks.catalog import Task, read_report, save_task
from harness.tasks.mirror import fetch
from harness.tasks.prepare import PreparedTask, prepare_task


def add_task(name: str, repo: str, commit: str, issue: Path | None, sandbox_kind: SandboxKind | None) -> Task:
    folder = Path("tasks").resolve() / name
    if folder.exists():
        raise InputError(f"{folder} exists already.")
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise InputError(f"{commit!r} is not a full commit id.")
    repo = os.path.abspath(repo) if os.path.exists(repo) else repo
    header, _, message = (
        git(fetch(repo, commit), "cat-file", "commit", commit).decode(errors="replace").partition("\n\n")
    )
    parents = re.findall(r"^parent (\w+)", header, re.MULTILINE)
    manifest = Manifest(repo=repo, base_commit=parents[0], fix_commit=commit, draft=issue is None)
    task = Task(name, folder, manifest, read_report(issue) if issue else message.strip())
    sandbox = choose_sandbox(sandbox_kind)
    prepared = prepare_task(task, sandbox)
    if prepared.tests.command:
        before, after = (_run_tests(sandbox, prepared, patch).results for patch in (b"", prepared.fix_patch))
        passing = [test for test, outcome in after.items() if outcome == "passed"]
        tests = manifest.tests.replace(
            files=prepared.tests.files,
            fail_to_pass=[test for test in passing if before.get(test) != "passed"],
            pass_to_pass=[test for test in passing if before.get(test) == "passed"],
        )
        task = replace(task, manifest=manifest.replace(tests=tests))
    save_task(task)
    return task


def _run_tests(sandbox: Sandbox, task: PreparedTask, patch: bytes) -> TestRun:
    with lease(sandbox, task.baseline) as workspace, TemporaryDirectory(dir=cache_dir("scratch")) as scratch:
        run = run_hidden_tests(sandbox, workspace, task.tests, task.fix, patch, Path(scratch))
        if run.problem and patch:
            raise CheckFailed(f"With the merged fix, {run.problem}:\n{log_tail(Path(scratch))}")
        return run
