"""Finding this machine's sensors."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from harness.energy.curve import Sensor
from harness.energy.rapl import GRANT, NO_PERMISSION, open_zones
from harness.records.energy import Device

if TYPE_CHECKING:
    from harness.energy.nvml import Gpu


@dataclass
class Sensors:
    all: list[Sensor]
    missing: list[Device]
    gpus: list["Gpu"] = field(default_factory=list)
    driver: str | None = None


def open_sensors(gpus: list[str] | None) -> Sensors:
    """Fresh sensors for one window. `gpus` is None for every visible GPU."""
    zones, missing = open_zones()
    if gpus == []:
        return Sensors([*zones], missing)
    import ctypes

    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        no_driver = Device(id="gpu", kind="gpu", reason="no NVIDIA driver; only NVIDIA GPUs can be metered")
        return Sensors([*zones], [no_driver, *missing])
    from harness.energy.nvml import driver_version, open_gpus

    boards, absent = open_gpus(gpus)
    return Sensors([*boards, *zones], absent + missing, boards, driver_version())


class SensorState(NamedTuple):
    name: str
    ok: bool
    detail: str
    fix: str | None  # may be several lines of shell


def describe_sensors() -> list[SensorState]:
    """Reads each sensor twice, a quarter of a second apart."""
    sensors = open_sensors(None)
    seconds = 0.25 if sensors.all else 0
    for now in (0, seconds):
        time.sleep(now)
        for sensor in sensors.all:
            sensor.sample(now)
    states: list[SensorState] = []
    for device, curve in [*(sensor.result(seconds) for sensor in sensors.all), *((m, None) for m in sensors.missing)]:
        name = {"gpu": "GPU energy", "cpu": "CPU energy"}.get(device.id) or f"Energy of {device.id}"
        if curve:
            source = "energy counter" if device.source == "counter" else "power readings only"
            notes = [device.model, source, "shared by MIG slices" * device.shared]
            notes.append(device.reason and f"not counted, as {device.reason}")
            states.append(SensorState(name, True, ", ".join(filter(None, notes)), None))
            continue
        detail, _, fix = (device.reason or "").partition("; ")
        if device.reason == NO_PERMISSION:
            fix = "" if any(state.fix == GRANT for state in states) else GRANT
        states.append(SensorState(name, False, detail, fix or None))
    return states
