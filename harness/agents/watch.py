"""Looking into a job's exchange folder while it runs, and once more before the folder is emptied."""

from collections.abc import Callable
from typing import Any, cast

from harness.sandbox.base import Job, Process, Sandbox

Look = Callable[[int | None], None]  # is given the exit code, once there is one


def watched(sandbox: Sandbox, *looks: Look) -> Sandbox:
    return cast(Sandbox, _Watched(sandbox, looks))


class _Watched:
    """Stands for a sandbox, or for a process that it started."""

    def __init__(self, inner: Any, looks: tuple[Look, ...]) -> None:
        self._inner, self._looks = inner, looks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def start(self, job: Job) -> Process:
        return cast(Process, _Watched(self._inner.start(job), self._looks))

    def wait(self, seconds: float) -> int | None:
        code: int | None = self._inner.wait(seconds)
        for look in self._looks:
            look(code)
        return code
