"""A machine made of files: a powercap tree, and the answers of a stub NVML library."""

import os

from harness.energy.sampler import Schedule
from harness.energy.sensors import open_sensors
from harness.energy.totals import total

INTEL_RANGE, AMD_RANGE, DRAM_RANGE = 262143328850, 65532610987, 65712999613


def put(path, value):
    """Atomic, since the sampler's thread may be reading."""
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(value if isinstance(value, bytes) else str(value).encode())
    os.replace(draft, path)


class Machine:
    def __init__(self, folder):
        self.powercap, self.nvml = folder / "powercap", folder / "nvml"
        (self.powercap / "intel-rapl").mkdir(parents=True)
        self.nvml.mkdir()
        put(self.nvml / "count", "!9")
        put(self.nvml / "driver", "580.1")
        self._files = {}  # path: its value at each time
        self._gpus = 0

    def zone(self, entry, name, watts=0, *, start=5_000_000, span=INTEL_RANGE, counter=None):
        folder = self.powercap / (entry if entry.startswith("intel") else f"intel-rapl:{entry}")
        folder.mkdir()
        put(folder / "name", f"{name}\n")
        put(folder / "max_energy_range_uj", f"{span}\n")
        self._script(folder / "energy_uj", counter or (lambda t: round(start + watts * t * 1e6) % span))
        return folder

    def gpu(self, watts=200, **answers):
        index, self._gpus = self._gpus, self._gpus + 1
        put(self.nvml / "count", self._gpus)
        usual = {
            "handle": 0,
            "uuid": f"GPU-{index}abc-def",
            "name": "NVIDIA L4",
            "limit": 300_000,
            "power": round(watts * 1000),
            "energy": lambda t: round((9000 + watts * t) * 1000),
            "processes": "",
        }
        for key, answer in (usual | answers).items():
            self._script(self.nvml / f"{index}.{key}", answer if callable(answer) else lambda _, fixed=answer: fixed)

    def _script(self, path, value_at):
        self._files[path] = [value_at, value_at(0)]
        put(path, value_at(0))

    def advance(self, seconds):
        for path, state in self._files.items():
            if (value := state[0](seconds)) != state[1]:
                put(path, value)
                state[1] = value

    def simulate(self, seconds, gpus=None, late=lambda now: 0):
        """A window on the real schedule, in no time. `late` delays each wake-up."""
        self.advance(0)
        sensors = open_sensors(gpus)
        schedule = Schedule(sensors.parts)
        while sensors.parts and (now := schedule.next_s + late(schedule.next_s)) < seconds:
            self.advance(now)
            schedule.read_due(now)
        self.advance(seconds)
        schedule.close(seconds)
        return total(sensors.results(seconds), seconds)


def by_id(measured):
    return {device.id: device for device in measured.devices}
