"""The share of one core that the energy sampler takes. The target is under 0.2%.

    python benchmarks/sampler.py [SECONDS]

It reads this machine's sensors. Where there is no RAPL, plain files stand in for a two-socket server's zones.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from harness.energy.meter import Window
from harness.energy.rapl import open_zones

TARGET = 0.002
ZONES = {"0": "package-0", "0:0": "dram", "1": "package-1", "1:0": "dram", "2": "psys"}


def stand_in(root):
    for number, name in ZONES.items():
        zone = root / f"intel-rapl:{number}"
        zone.mkdir()
        for file, text in {"name": name, "energy_uj": 1, "max_energy_range_uj": 262143328850}.items():
            (zone / file).write_text(f"{text}\n")
    os.environ["HARNESS_POWERCAP_ROOT"] = str(root)


def main(seconds):
    with tempfile.TemporaryDirectory() as folder:
        if not open_zones()[0]:
            print("No RAPL here: plain files stand in for five zones.")
            stand_in(Path(folder))
        with Window(None, True, None):  # imports and the driver's start are paid once per process
            pass
        opening = time.process_time()
        with Window(None, True, None) as window:
            opened = time.process_time()
            time.sleep(seconds)
            closing = time.process_time()
        edges = opened - opening + time.process_time() - closing
    share = (closing - opened) / seconds
    print("Sensors:", ", ".join(device.model or device.id for device in window.measured.devices))
    print(f"Sampling for {seconds:.0f} s: {share:.3%} of a core (target {TARGET:.1%})")
    print(f"Opening and closing the window: {edges * 1000:.1f} ms of CPU")
    return share < TARGET


if __name__ == "__main__":
    sys.exit(not main(float(sys.argv[1]) if len(sys.argv) > 1 else 30))
