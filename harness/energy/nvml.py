"""NVIDIA GPUs, through NVML. Importing the binding takes a while, so this module loads only where there is a driver."""

import os
from collections.abc import Callable
from typing import Any

import pynvml

from harness.energy.curve import Curve, Sample, accumulate
from harness.records.energy import Device

_FIXES = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded; check `nvidia-smi`",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the NVIDIA driver and its library differ in version; reboot",
    pynvml.NVML_ERROR_NO_PERMISSION: "this user may not open the GPU; check the modes of /dev/nvidia*",
    pynvml.NVML_ERROR_OPERATING_SYSTEM: "the system blocks the GPU; give it to this job or container",
    pynvml.NVML_ERROR_GPU_IS_LOST: "the GPU is lost; reboot",
    pynvml.NVML_ERROR_NOT_SUPPORTED: "the GPU does not report it",
    pynvml.NVML_ERROR_UNKNOWN: "NVML gave an unknown error; restart a container that has lost its GPU",
}
_COUNTER_PERIOD_S, _POWER_PERIOD_S = 1.0, 0.1


class Gpu:
    period_s = _COUNTER_PERIOD_S

    def __init__(self, handle: Any, uuid: str) -> None:
        self._handle = handle
        limit = _ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
        mig = _ask(pynvml.nvmlDeviceGetMigMode, handle)
        self.device = Device(
            id=uuid,
            kind="gpu",
            model=_ask(pynvml.nvmlDeviceGetName, handle) or "unnamed NVIDIA GPU",
            power_limit_watts=limit / 1000 if limit else None,
            shared=bool(mig and mig[0]),
        )
        self._joules: list[Sample] = []
        self._watts: list[Sample] = []
        self._fault = "the GPU gave too few readings"

    def sample(self, now: float) -> None:
        counted = self._read(pynvml.nvmlDeviceGetTotalEnergyConsumption, self._joules, now)
        self._read(pynvml.nvmlDeviceGetPowerUsage, self._watts, now)
        self.period_s = _COUNTER_PERIOD_S if counted else _POWER_PERIOD_S

    def _read(self, call: Callable[[Any], int], samples: list[Sample], now: float) -> bool:
        try:
            thousandths = call(self._handle)
        except pynvml.NVMLError as error:
            self._fault = _explain(error)
            return False
        if thousandths:  # no running GPU draws nothing: a zero is a failed read
            samples.append((now, thousandths / 1000))
        return bool(thousandths)

    def result(self, end: float) -> tuple[Device, Curve | None]:
        power = accumulate(self._watts, end, _trapezoid, self._fault)
        counter = accumulate(self._joules, end, _difference, self._fault, spare=power)
        device = self.device.replace(integrated_joules=None if power.gaps else round(power.joules[-1], 6))
        if len({joules for _, joules in self._joules}) > 1:
            return device.replace(source="counter", counted=True), counter
        if len(self._watts) > 1:
            return device.replace(source="integrated", counted=True), power
        return device.replace(reason=f"neither energy nor power can be read: {self._fault}"), None

    def processes(self) -> set[int]:
        return {process.pid for process in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self._handle) or ()}

    def busy(self) -> bool | None:
        rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, self._handle)
        return None if rates is None else bool(rates.gpu)


def _difference(before: Sample, after: Sample) -> float | str:
    # The counter has 64 bits, so a fall is never a wrap.
    return after[1] - before[1] if after[1] >= before[1] else "the counter was reset"


def _trapezoid(before: Sample, after: Sample) -> float | str:
    seconds = after[0] - before[0]
    return seconds * (before[1] + after[1]) / 2 if seconds < 2.5 * _COUNTER_PERIOD_S else "power went unread"


def open_gpus(wanted: list[str] | None) -> tuple[list[Gpu], list[Device]]:
    """The GPUs to sample, and what is missing. With none named, those that CUDA would show a child process."""
    try:
        # Never shut down: the driver may unload with its last client, and that resets the counters.
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        return [], [_missing("gpu", _explain(error))]
    boards = [_open(index) for index in range(count)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted is not None:
        boards = [_find(name.strip(), boards) for name in wanted]
    elif visible is not None:
        boards = _visible(visible, [board for board in boards if isinstance(board, Gpu)])
    gpus = {board.device.id: board for board in boards if isinstance(board, Gpu)}  # slices share one board
    missing = [board for board in boards if isinstance(board, Device)]
    return list(gpus.values()), missing if boards else [_missing("gpu", "the NVIDIA driver finds no GPU")]


def driver_version() -> str | None:
    version: str | None = _ask(pynvml.nvmlSystemGetDriverVersion)
    return version


def _open(index: int) -> Gpu | Device:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        return _missing(f"gpu-{index}", _explain(error))
    return Gpu(handle, _ask(pynvml.nvmlDeviceGetUUID, handle) or f"gpu-{index}")


def _find(name: str, boards: list[Gpu | Device]) -> Gpu | Device:
    """By index, by UUID or the start of one, or by a MIG slice's id."""
    if name.isdecimal() and int(name) < len(boards):
        return boards[int(name)]
    uuid = name
    if name.startswith("MIG-GPU-"):  # older drivers: MIG-GPU-uuid/instance/instance
        uuid = name.removeprefix("MIG-").partition("/")[0]
    elif name.startswith("MIG-") and (part := _ask(pynvml.nvmlDeviceGetHandleByUUID, name)):
        parent = _ask(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, part)
        uuid = (parent and _ask(pynvml.nvmlDeviceGetUUID, parent)) or name
    found = [gpu for gpu in boards if isinstance(gpu, Gpu) and gpu.device.id.lower().startswith(uuid.lower())]
    if uuid and len(found) == 1:
        return found[0]
    return _missing(name, f"{name!r} names {'several GPUs' if found else 'no GPU'}; `nvidia-smi -L` lists them")


def _visible(variable: str, gpus: list[Gpu]) -> list[Gpu | Device]:
    names = [name.strip() for name in variable.split(",")]
    mixed = len({gpu.device.model for gpu in gpus}) > 1
    if mixed and any(name.isdecimal() for name in names) and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        return [_missing("gpu", "CUDA numbers unlike GPUs its own way; use UUIDs, or CUDA_DEVICE_ORDER=PCI_BUS_ID")]
    chosen: list[Gpu | Device] = []
    for name in names:
        if not isinstance(found := _find(name, list(gpus)), Gpu):
            break  # as CUDA does
        chosen.append(found)
    return chosen or [_missing("gpu", "CUDA_VISIBLE_DEVICES selects no GPU; unset it, or name the GPUs")]


def _ask(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def _explain(error: Any) -> str:
    return _FIXES.get(error.value) or f"NVML error {error.value} ({error}); check `nvidia-smi`"


def _missing(name: str, reason: str) -> Device:
    return Device(id=name, kind="gpu", reason=reason)
