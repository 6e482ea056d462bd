"""From each device's curve to one reading, or to the reason that there is none. Pure."""

from collections import Counter
from collections.abc import Sequence
from math import fsum

from harness.energy.curve import Curve
from harness.records.energy import Device, Measured, Timeline

MAX_GAP_SHARE = 0.01
MAX_DISAGREEMENT = 0.1
STABLE_S = 5  # a GPU's counter moves about ten times a second, and its power reading lags by one
TIMELINE_STEPS = 120


def total(results: Sequence[tuple[Device, Curve | None]], seconds: float, needed: Sequence[Device]) -> Measured:
    """`needed` are the devices without which a total would mislead."""
    devices = [
        device.replace(joules=round(curve.joules[-1], 6), gaps=curve.gaps[:20]) if curve else device
        for device, curve in results
    ]
    counted = [(device, curve) for device, curve in results if curve and device.counted]
    measured = Measured(duration_s=round(seconds, 6), devices=devices)
    if lacking := [device for device in needed if not device.counted]:
        fix = ". If it runs on the CPU, set `gpus = []` on its tier" * (lacking[0].id == "gpu")
        return measured.replace(reason=f"the model's energy cannot be read. {_reasons(lacking)}{fix}")
    if not counted:
        return measured.replace(reason=f"no sensor can be read. {_reasons(devices)}")
    curves = [curve for _, curve in counted]
    measured = measured.replace(hardware=_hardware([device for device, _ in counted]))
    warnings = []
    for device, curve in counted:
        holes = [gap for gap in curve.gaps if not gap.filled]
        unread = fsum(gap.end_s - gap.start_s for gap in holes)
        if holes:
            warnings.append(f"{device.id} lacks {unread:.1f} s of {seconds:.1f} s: {holes[0].reason}")
        if unread > MAX_GAP_SHARE * seconds:
            return measured.replace(reason=f"the reading is incomplete. {warnings[-1]}")
        warnings += _doubts(device, curve.joules[-1], seconds)
    joules = round(fsum(curve.joules[-1] for curve in curves), 6)
    return measured.replace(joules=joules, warnings=warnings, timeline=_timeline(curves, seconds))


def less_idle(measured: Measured, idle: Measured | None) -> Measured:
    if measured.joules is None or measured.duration_s is None:
        return measured
    if idle is None:
        return measured.replace(net_reason="no idle baseline was taken")
    measured = measured.replace(idle_s=idle.duration_s)
    if idle.joules is None or idle.disturbed or not idle.duration_s:
        return measured.replace(net_reason=f"the idle baseline is unusable: {idle.reason or idle.disturbed[0]}")
    watts = {device.id: (device.joules or 0) / idle.duration_s for device in idle.devices if device.counted}
    if watts.keys() != {device.id for device in measured.devices if device.counted}:
        return measured.replace(net_reason="the idle baseline covers other devices")
    idle_watts = round(fsum(watts.values()), 6)
    return measured.replace(
        idle_watts=idle_watts,
        net_joules=round(measured.joules - idle_watts * measured.duration_s, 6),
        devices=[d.replace(idle_watts=round(watts[d.id], 6)) if d.counted else d for d in measured.devices],
    )


def _reasons(devices: Sequence[Device]) -> str:
    kinds = ((device.kind == "gpu", device.reason) for device in devices)
    return ". ".join(dict.fromkeys(f"{'GPU' if gpu else 'CPU'}: {reason}" for gpu, reason in kinds))


def _doubts(device: Device, joules: float, seconds: float) -> list[str]:
    doubts = [f"{device.id} is split by MIG, and its reading covers every slice"] * device.shared
    check = device.integrated_joules
    if device.kind == "gpu" and seconds < STABLE_S:
        doubts.append(f"{device.id} was read for under {STABLE_S} s, which is too short to be exact")
    elif check is not None and abs(joules - check) > MAX_DISAGREEMENT * joules:
        doubts.append(f"{device.id} disagrees with itself: {joules:.0f} J by counter, {check:.0f} J by power readings")
    return doubts


def _hardware(devices: Sequence[Device]) -> str:
    """What the total covers, such as "2× NVIDIA L4 at 72 W + AMD EPYC 9354"."""
    parts = Counter(
        (device.model or device.kind.upper())
        + (f" at {device.power_limit_watts:.0f} W" if device.power_limit_watts else "")
        + " (MIG)" * device.shared
        for device in sorted(devices, key=lambda device: (device.kind != "gpu", device.kind, device.model or ""))
    )
    return " + ".join(part if count == 1 else f"{count}× {part}" for part, count in parts.items())


def _timeline(curves: Sequence[Curve], seconds: float) -> Timeline:
    steps = min(max(int(seconds), 1), TIMELINE_STEPS)
    step_s = seconds / steps
    watts = []
    for index in range(steps):
        parts = [curve.between(index * step_s, (index + 1) * step_s) for curve in curves]
        watts.append(None if None in parts else round(fsum(filter(None, parts)) / step_s, 1))
    return Timeline(step_s=round(step_s, 6), watts=watts)
