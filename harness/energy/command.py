"""Metering any command, as `time` does."""

import signal
import subprocess
import sys
from collections.abc import Sequence

from harness.energy.meter import Window, read_idle
from harness.records.energy import Measured
from harness.records.errors import InputError


def meter_command(
    words: Sequence[str], gpus: list[str] | None, idle_s: float | None, *, keep_stdout_free: bool
) -> tuple[Measured, int]:
    """The reading, and the command's exit code as a shell gives it.

    It takes no turn at the machine, since the command may be the harness itself.
    """
    idle = read_idle(None, False, gpus, idle_s) if idle_s else None
    with Window(None, False, gpus, idle) as window:
        try:
            child = subprocess.Popen(words, stdout=sys.stderr if keep_stdout_free else None, close_fds=False)
        except OSError as error:
            raise InputError(f"Cannot run {words[0]!r}: {error.strerror}.") from error
        # The terminal sends Ctrl-C to the command too, and the reading is still wanted.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        code = child.wait()
    return window.measured, code if code >= 0 else 128 - code
