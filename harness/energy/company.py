"""Who else used the machine during a window. Findings are published, so they name no process."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from harness.energy.nvml import Gpu

HEAVY_CORES = 0.5
# Owners of GPU processes, besides process groups.
_OURS, _UNSEEN = "started by this process", "in another PID namespace"


class Company:
    """A model server may have many processes, and may start more, but they stay in its process group.

    So where `served`, one owner of GPU processes is the server and a second is foreign. Elsewhere all but ours are.
    """

    period_s = 1.0

    def __init__(self, gpus: Sequence["Gpu"], served: bool) -> None:
        self._gpus, self._served = gpus, served
        self._owners: dict[int, int | str] = {}
        self._groups: set[int] = set()  # of the GPU processes
        self._first = True
        self.busy: list[bool] = []  # at each sample, whether any GPU had work
        self._before = self._after = _CpuSeconds(served)

    def sample(self, now: float) -> None:
        for pid in {pid for gpu in self._gpus for pid in gpu.processes()} - self._owners.keys():
            try:
                group = os.getpgid(pid)
                ours = any(parent.pid == os.getpid() for parent in psutil.Process(pid).parents())
                self._owners[pid] = _OURS if ours or pid == os.getpid() else group
                self._groups.add(group)
            except (OSError, psutil.Error):
                self._owners[pid] = _UNSEEN if self._first else f"unseen {pid}"
        self._first = not self._owners
        states = [gpu.busy() for gpu in self._gpus]
        if states and None not in states:
            self.busy.append(any(states))

    def stop(self) -> None:
        self._after = _CpuSeconds(self._served)

    def disturbances(self, seconds: float, agent_cpu_s: float | None) -> list[str]:
        found = []
        owners = set(self._owners.values())
        if others := (max(len(owners) - 1, 0) if self._served else len(owners - {_OURS})):
            found.append(f"{others} other program{'s' * (others > 1)} ran on the GPU")
        before, after = self._before, self._after
        used = {group: total - before.groups[group] for group, total in after.groups.items()}
        # A server that no GPU process points to is taken to be the busiest program.
        server = sum(used.get(group, 0) for group in self._groups) if self._groups else max(used.values(), default=0)
        agent = after.children - before.children if agent_cpu_s is None else agent_cpu_s
        foreign = after.machine - before.machine - (after.own - before.own) - agent - max(server, 0)
        if foreign > HEAVY_CORES * max(seconds, 2):
            found.append(f"other programs kept {foreign / seconds:.1f} CPU cores busy")
        return found


class _CpuSeconds:
    def __init__(self, by_group: bool) -> None:
        machine, own = psutil.cpu_times(), os.times()
        self.machine = machine.user + machine.nice + machine.system
        self.own = own.user + own.system
        self.children = own.children_user + own.children_system
        self.groups: dict[int, float] = defaultdict(float)
        for pid in set(psutil.pids() if by_group else ()) - {os.getpid()}:
            with suppress(OSError, psutil.Error):
                times = psutil.Process(pid).cpu_times()
                self.groups[os.getpgid(pid)] += times.user + times.system
