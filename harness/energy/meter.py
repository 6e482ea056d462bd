"""Measuring a window: `with measure(turn, local, gpus) as window`, then `window.measured`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harness.energy.sampler import Sampler
from harness.energy.sensors import open_sensors
from harness.energy.totals import less_idle, total
from harness.energy.turn import Turn, machine_turn
from harness.records.energy import Measured

if TYPE_CHECKING:
    from harness.energy.company import Company

SHORT_BASELINE_S = 3.0
OVERLAPPED = "another attempt ran at the same time; run one at a time (--jobs 1) to measure each"

_baselines: dict[tuple[str, ...] | None, Measured] = {}  # by the GPUs asked for


class Window:
    """One reading. Whatever goes wrong in it becomes the reading's reason, and never the caller's error."""

    # Set this before reading `measured`, or a busy agent in a container looks like another program's load.
    agent_cpu_s: float | None = None

    def __init__(self, turn: Turn | None, local: bool, gpus: list[str] | None, idle: Measured | None = None) -> None:
        self._turn, self._local, self._gpus, self._idle = turn, local, gpus, idle
        self._reading = Measured(reason="the window is still open")
        self._company: Company | None = None
        self._sampler: Sampler | None = None

    def __enter__(self) -> "Window":
        with self._contained():
            self._sensors = sensors = open_sensors(self._gpus)
            self._mark = self._turn and self._turn.mark()
            if not sensors.all:
                self._reading = self._total(0).replace(duration_s=None)
            elif self._turn and self._mark is None:
                self._reading = Measured(reason=self._turn.problem or OVERLAPPED)
            else:
                from harness.energy.company import Company

                self._company = Company(sensors.gpus, served=self._local)
                self._sampler = Sampler([*sensors.all, self._company])
        return self

    def __exit__(self, *_: object) -> None:
        if self._sampler and self._company:
            with self._contained():
                seconds = self._sampler.stop()
                self._company.stop()
                alone = not self._turn or self._turn.mark() == self._mark
                self._reading = less_idle(self._total(seconds), self._idle) if alone else Measured(reason=OVERLAPPED)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._reading = Measured(reason=f"the meter failed with {type(error).__name__}")

    def _total(self, seconds: float) -> Measured:
        sensors = self._sensors
        results = [sensor.result(seconds) for sensor in sensors.all]
        # Unless it was asked for, a GPU that cannot even be opened is somebody else's.
        needed = [device for device, _ in results]
        if self._gpus or not sensors.gpus:
            needed += sensors.missing
        kind = "cpu" if self._gpus == [] else "gpu"
        needed = [device for device in needed if self._local and device.kind == kind and device.joules is None]
        needed = [device for device in needed if device.source == "unavailable"]
        reading = total([*results, *((device, None) for device in sensors.missing)], seconds, needed)
        return reading.replace(gpu_driver=sensors.driver)

    @property
    def gpu_busy_share(self) -> float | None:
        busy = self._company.busy if self._company else []
        return sum(busy) / len(busy) if busy else None

    @property
    def measured(self) -> Measured:
        reading = self._reading
        if reading.joules is None or not reading.duration_s or not self._company:
            return reading
        return reading.replace(disturbed=self._company.disturbances(reading.duration_s, self.agent_cpu_s))


@contextmanager
def measure(turn: Turn | None, local: bool, gpus: list[str] | None) -> Iterator[Window]:
    """With no turn, attempts that overlap go unnoticed. Start the agent's clock inside the block: a local
    model with no usable idle baseline first gets a short one."""
    key = None if gpus is None else tuple(gpus)
    idle = _baselines.get(key)
    if local and (idle is None or idle.joules is None or idle.disturbed):
        idle = _baselines[key] = read_idle(turn, local, gpus, SHORT_BASELINE_S)
    with Window(turn, local, gpus, idle) as window:
        yield window


def take_idle_baseline(
    gpus: list[str] | None, seconds: float, cancelled: Callable[[], bool] = lambda: False
) -> Measured:
    """Call it with the model loaded and no turn held. Later windows of this process on the same GPUs use it."""
    with machine_turn(True, cancelled) as turn:
        idle = _baselines[None if gpus is None else tuple(gpus)] = read_idle(turn, True, gpus, seconds, cancelled)
    return idle


def read_idle(
    turn: Turn | None,
    local: bool,
    gpus: list[str] | None,
    seconds: float,
    cancelled: Callable[[], bool] = lambda: False,
) -> Measured:
    """Returns at once where nothing can be measured."""
    with Window(turn, local, gpus) as window:
        end = time.monotonic() + (seconds if window._sampler else 0)
        while (left := end - time.monotonic()) > 0:
            if cancelled():
                raise KeyboardInterrupt
            time.sleep(min(left, 0.25))
    idle = window.measured
    return (
        idle.replace(disturbed=[*idle.disturbed, "the GPU was at work"]) if (window.gpu_busy_share or 0) > 0.5 else idle
    )
