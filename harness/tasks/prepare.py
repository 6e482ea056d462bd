"""Everything that a task needs before an attempt can start."""

from dataclasses import dataclass

from harness.records.task import Tests
from harness.records.trace import TaskFacts
from harness.sandbox.base import Sandbox
from harness.sandbox.workspace import Baseline
from harness.scoring.patches import describe_fix
from harness.scoring.paths import is_test, is_test_module
from harness.system.changes import Files, make_patch, read_file
from harness.system.files import write_atomic
from harness.tasks.catalog import Task
from harness.tasks.detect import detect
from harness.tasks.environment import build_baseline
from harness.tasks.snapshot import snapshot

_PROMPT = """\
Fix the bug reported below. The repository is your working directory, its dependencies are installed, and there is no \
network. Change the files as you would for a pull request that a maintainer could merge as it is.

<report>
{report}
</report>"""


@dataclass(frozen=True)
class PreparedTask:
    task: Task
    baseline: Baseline
    tests: Tests  # with what the manifest left out filled in
    fix: Files
    fix_patch: bytes  # against the baseline
    facts: TaskFacts

    @property
    def prompt(self) -> str:
        return _PROMPT.format(report=self.task.report)


def prepare_task(task: Task, sandbox: Sandbox) -> PreparedTask:
    manifest, source = task.manifest, snapshot(task)
    tests = manifest.tests
    files = list(filter(is_test, source.fix)) if tests.files is None else tests.files
    recipe = detect(source, [path for path in files if is_test_module(path) and source.fix.get(path, True)])
    setup = manifest.environment.setup
    if setup is None:
        setup = [] if manifest.environment.bundled_python else recipe.setup
    baseline = build_baseline(sandbox, source, manifest.environment, setup)
    cached = baseline.folder / "fix.patch"
    if not cached.exists():
        write_atomic(cached, make_patch({path: read_file(baseline.tree, path) for path in source.fix}, source.fix))
    patch = cached.read_bytes()
    facts = TaskFacts(
        id=task.id,
        digest=task.digest,
        repo=manifest.repo if manifest.repo and manifest.repo.startswith("https://") else None,
        base_commit=manifest.base_commit,
        fix_commit=manifest.fix_commit,
        filed=manifest.filed,
        draft=manifest.draft,
        unconfirmed=manifest.unconfirmed,
        fix=describe_fix(patch),
        fail_to_pass=tests.fail_to_pass,
        pass_to_pass=tests.pass_to_pass,
    )
    planted = tests.planted or (None if tests.command and "pytest" not in tests.command else recipe.planted)
    tests = tests.replace(files=files, command=tests.command or recipe.command, planted=planted)
    return PreparedTask(task, baseline, tests, source.fix, patch, facts)
