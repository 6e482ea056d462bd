"""The thread that reads sensors while a window is open."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol


class Sampled(Protocol):
    period_s: float

    def sample(self, now: float) -> None: ...


class Sampler:
    """Reads everything at both edges of the window, and each at its own period between them."""

    def __init__(self, parts: Sequence[Sampled], clock: Callable[[], float] = time.monotonic) -> None:
        self._parts, self._clock = parts, clock
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="energy sampler", daemon=True)
        self._error: Exception | None = None
        self._began = clock()
        for part in parts:
            part.sample(0.0)
        self._thread.start()

    def _run(self) -> None:
        due = [part.period_s for part in self._parts]
        try:
            while not self._stopping.wait(min(due) - (self._clock() - self._began)):
                now = self._clock() - self._began
                for index, part in enumerate(self._parts):
                    if due[index] <= now + 0.02:  # near enough to share one wake-up
                        part.sample(now)
                        due[index] = now + part.period_s
        except Exception as error:
            self._error = error

    def stop(self) -> float:
        """The window's length in seconds."""
        self._stopping.set()
        self._thread.join(timeout=10)
        if self._thread.is_alive():
            raise TimeoutError("a sensor stopped answering")
        if self._error:
            raise self._error
        end = self._clock() - self._began
        for part in self._parts:
            part.sample(end)
        return end
