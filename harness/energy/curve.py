"""From a sensor's samples to joules over time. Pure."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from harness.records.energy import Device, Gap

# Seconds since the window began, and a reading. A failed read leaves no sample.
Sample = tuple[float, float]
# The joules between two samples, or why they are unknown.
Step = Callable[[Sample, Sample], float | str]


@dataclass
class Curve:
    """Joules used since the window began. It is flat across an unfilled gap."""

    times: list[float] = field(default_factory=lambda: [0.0])
    joules: list[float] = field(default_factory=lambda: [0.0])
    gaps: list[Gap] = field(default_factory=list)

    def between(self, start: float, end: float) -> float | None:
        """None if an unfilled gap touches the stretch."""
        if any(gap.start_s < end and start < gap.end_s and not gap.filled for gap in self.gaps):
            return None
        return max(self._at(end) - self._at(start), 0)

    def _at(self, time: float) -> float:
        after = bisect_right(self.times, time)
        if after == len(self.times):
            return self.joules[-1]
        share = (time - self.times[after - 1]) / (self.times[after] - self.times[after - 1])
        return self.joules[after - 1] + share * (self.joules[after] - self.joules[after - 1])

    def extend(self, end: float, joules: float | str, spare: "Curve | None") -> None:
        start = self.times[-1]
        if end <= start:
            return
        if isinstance(joules, str):
            filling = spare.between(start, end) if spare else None
            gap = Gap(start_s=start, end_s=end, reason=joules, filled=filling is not None)
            last = self.gaps[-1] if self.gaps else None
            if last and (last.end_s, last.reason, last.filled) == (start, gap.reason, gap.filled):
                gap = self.gaps.pop().replace(end_s=end)
            self.gaps.append(gap)
            joules = filling or 0
        self.times.append(end)
        self.joules.append(self.joules[-1] + joules)


def accumulate(samples: list[Sample], end: float, step: Step, fault: str, spare: Curve | None = None) -> Curve:
    """`fault` explains an edge of the window with no sample. `spare` fills the gaps that it covers."""
    curve = Curve()
    if samples:
        curve.extend(samples[0][0], fault, spare)
    for before, after in pairwise(samples):
        curve.extend(after[0], step(before, after), spare)
    curve.extend(end, fault, spare)
    return curve


class Sensor(Protocol):
    device: Device  # what is known before any sample
    period_s: float

    def sample(self, now: float) -> None:
        """Never raises for the sensor's own fault."""

    def result(self, end: float) -> tuple[Device, Curve | None]: ...
