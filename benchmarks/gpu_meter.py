"""Checks the meter on a real NVIDIA GPU against nvidia-smi's power readings, idle and under load.

    python benchmarks/gpu_meter.py [SECONDS]

It uses GPU 0, changes no setting, and needs PyTorch for the load. The target is within 2% over 60 s.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise

from harness.energy.meter import Window

TARGET = 0.02
SETTLE_S = 3
# Matrix products, with the given pause after each 0.7 s or so.
LOAD = """
import sys, time, torch
matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
print("ready", flush=True)
while True:
    until = time.monotonic() + 0.7
    while time.monotonic() < until:
        (matrix @ matrix)[0, 0].item()
    time.sleep(float(sys.argv[1]))
"""


@contextmanager
def running(words, **options):
    with subprocess.Popen(words, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def integrate(lines, start, end):
    """The mean of the trapezoids inside the window, times its length."""
    rows = (line.split(", ") for line in lines if line.endswith("\n"))
    samples = [(datetime.strptime(at, "%Y/%m/%d %H:%M:%S.%f").timestamp(), float(watts)) for at, watts in rows]
    inside = [sample for sample in samples if start <= sample[0] <= end]
    joules = sum((t1 - t0) * (w0 + w1) / 2 for (t0, w0), (t1, w1) in pairwise(inside))
    return joules * (end - start) / (inside[-1][0] - inside[0][0])


def compare(name, seconds):
    query = ["--id=0", "--query-gpu=timestamp,power.draw", "--format=csv,noheader,nounits", "--loop-ms=100"]
    with tempfile.TemporaryFile("w+") as log:
        with running(["nvidia-smi", *query], stdout=log):
            time.sleep(SETTLE_S)
            with Window(None, False, ["0"]) as window:
                start = time.time()
                time.sleep(seconds)
                end = time.time()
            time.sleep(1)
        log.seek(0)
        reference = integrate(log, start, end)
    gpu = window.measured.devices[0]
    if gpu.joules is None:
        sys.exit(window.measured.reason)
    error = gpu.joules / reference - 1
    print(
        f"{name}: meter {gpu.joules:,.0f} J ({gpu.source}), nvidia-smi {reference:,.0f} J, {error:+.2%};"
        f" cross-check {gpu.integrated_joules} J; {window.measured.hardware}, driver {window.measured.gpu_driver}",
        flush=True,
    )
    return abs(error) <= TARGET


def main(seconds):
    results = [compare("idle", seconds)]
    for name, pause_s in (("steady load", "0"), ("bursts", "0.9")):
        with running([sys.executable, "-c", LOAD, pause_s], stdout=subprocess.PIPE) as load:
            if not load.stdout.readline():
                sys.exit("The load did not start. It needs PyTorch with CUDA.")
            results.append(compare(name, seconds))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(float(sys.argv[1]) if len(sys.argv) > 1 else 60))
