"""harness task"""

from pathlib import Path

import click

from harness.cli.options import sandbox_option
from harness.cli.output import json_option, print_json, print_table, say
from harness.records.trace import SandboxKind
from harness.tasks.catalog import all_tasks


@click.group("task")
def command() -> None:
    """Add, list, check, mine, retire and import tasks."""


@command.command()
@click.argument("name", metavar="ID")
@click.option("--repo", required=True)
@click.option("--commit", required=True)
@click.option("--issue", type=click.Path(path_type=Path))
@sandbox_option
def add(name: str, repo: str, commit: str, issue: Path | None, sandbox_kind: SandboxKind | None) -> None:
    """Make a task from a merged fix."""
    from harness.workflows.add_task import add_task

    tests = add_task(name, repo, commit, issue, sandbox_kind).manifest.tests
    say(f"Added {name}: {len(tests.fail_to_pass)} fail-to-pass and {len(tests.pass_to_pass)} pass-to-pass tests.")


@command.command("list")
@json_option
def list_tasks(as_json: bool) -> None:
    """List the tasks."""
    rows = [{"id": task.id, "title": task.manifest.title or ""} for task in all_tasks().values()]
    if as_json:
        print_json({"tasks": rows})
    else:
        print_table(["Task", "Title"], [list(row.values()) for row in rows])
