"""Whether a long sweep holds flat memory and a flat time per attempt.

python benchmarks/long_sweep.py [ATTEMPTS=1000] [SANDBOX=bubblewrap] [JOBS=2]

Every attempt is real: the minimal agent, the gateway, the scripted model and the hidden tests.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

HARNESS = str(Path(sys.executable).with_name("harness"))
PARTS = 10


def main(attempts: str = "1000", sandbox: str = "bubblewrap", jobs: str = "2") -> None:
    part = int(attempts) // PARTS
    with TemporaryDirectory() as folder:
        Path(folder, "plan.toml").write_text(f'tasks = ["sample-001"]\ntiers = ["minimal"]\nrepeats = {attempts}\n')
        command = [HARNESS, "sweep", "plan.toml", "--scripted", "--sandbox", sandbox, "--jobs", jobs]
        env = os.environ | {"HARNESS_HOME": f"{folder}/home"}
        with psutil.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as sweep:
            print("Attempts  s per attempt  Harness CPU ms per attempt  Memory MB  Open files  Threads")
            times, files, threads, cpu = [], [], [], None
            for line in sweep.stderr:
                if not line.startswith("["):
                    continue
                times.append(time.perf_counter())
                files.append(sweep.num_fds())
                threads.append(sweep.num_threads())
                used = sum(sweep.cpu_times()[:2])
                cpu = used if cpu is None else cpu
                if len(times) % part == 0:
                    steps = max(1, min(part, len(times) - 1))
                    print(
                        f"{len(times):8}  {(times[-1] - times[-1 - steps]) / steps:13.3f}  "
                        f"{(used - cpu) / steps * 1000:26.1f}  {sweep.memory_info().rss / 1e6:9.1f}  "
                        f"{median(files[-part:]):10.0f}  {median(threads[-part:]):7.0f}",
                        flush=True,
                    )
                    cpu = used
        sys.exit(sweep.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
