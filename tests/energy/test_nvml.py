"""Through the real binding, over a stub library."""

import pytest
from pytest import approx

from harness.energy.sensors import describe_sensors
from tests.energy.rig import by_id, put


def counted(measured):
    return [device.id for device in measured.devices if device.counted]


def test_the_counter_gives_the_total_and_power_its_shape(machine):
    machine.gpu(
        energy=lambda t: round(1e3 * (100 * t + 200 * max(t - 4.5, 0))), power=lambda t: 100_000 + 200_000 * (t > 4.5)
    )
    measured = machine.simulate(8)
    assert (measured.joules, measured.devices[0].source, measured.warnings) == (1500, "counter", [])
    assert measured.timeline.watts == [100] * 4 + [200] + [300] * 3


@pytest.mark.parametrize("energy", ["!3", "!13", "!27", 5000], ids=["unsupported", "old driver", "not ready", "stuck"])
def test_without_a_counter_power_is_integrated(machine, energy):
    machine.gpu(200, energy=energy)
    measured = machine.simulate(10)
    assert (measured.joules, measured.devices[0].source) == (approx(2000), "integrated")


def test_integration_catches_bursts_under_a_second(machine):
    machine.gpu(energy="!3", power=lambda t: 300_000 if 0.25 < t % 1 < 0.75 else 100_000)
    assert machine.simulate(10).joules == approx(2000)


def test_a_power_reading_of_zero_is_skipped(machine):
    machine.gpu(energy="!3", power=lambda t: 0 if 2 < t < 3 else 200_000)
    assert machine.simulate(10).joules == approx(2000)


def test_neither_counter_nor_power(machine):
    machine.gpu(energy="!27", power="!27")
    measured = machine.simulate(2)
    assert (measured.joules, measured.devices[0].source) == (None, "unavailable")
    assert "error 27" in measured.reason


def test_disagreement_keeps_both_figures(machine):
    machine.gpu(37.5, power=65_400)
    measured = machine.simulate(5)
    assert (measured.joules, measured.devices[0].integrated_joules) == (187.5, 327)
    assert "disagrees" in measured.warnings[0]


def test_power_that_trails_the_work_before_is_no_disagreement(machine):
    machine.gpu(126, power=lambda t: 126_000 if t else 690_000)
    assert machine.simulate(8).warnings == []


def test_a_short_window_warns(machine):
    machine.gpu()
    assert "too short" in machine.simulate(1).warnings[0]


def reset_at_15(t):
    return round(1e3 * (9000 + 200 * t if t < 15 else 200 * (t - 15)))


def test_a_reset_is_a_gap_that_power_fills(machine):
    machine.gpu(200, energy=reset_at_15)
    measured = machine.simulate(30)
    (gap,) = measured.devices[0].gaps
    assert (measured.joules, gap.start_s, gap.end_s, gap.filled) == (6000, 10, 20, True)


def test_a_reset_with_no_power_reading_leaves_no_total(machine):
    machine.gpu(energy=reset_at_15, power="!3")
    measured = machine.simulate(30)
    assert measured.joules is None and "reset" in measured.reason


def failing(code, start, end):
    return {
        "energy": lambda t: f"!{code}" if start < t < end else round(200e3 * t),
        "power": lambda t: f"!{code}" if start < t < end else 200_000,
    }


@pytest.mark.parametrize("code", [15, 16, 999])
def test_a_later_count_bridges_an_outage(machine, code):
    machine.gpu(**failing(code, 5, 15))
    measured = machine.simulate(30)
    assert (measured.joules, measured.devices[0].gaps) == (6000, [])


@pytest.mark.parametrize(("code", "start"), [(15, 0), (15, 12), (999, 12)])
def test_a_gpu_that_stays_lost_leaves_the_reading_incomplete(machine, code, start):
    machine.gpu(**failing(code, start, 99))
    machine.zone("0", "package-0", 50)
    measured = machine.simulate(20)
    assert measured.joules is None and "incomplete" in measured.reason
    assert by_id(measured)["package-0"].joules == approx(1000)


@pytest.mark.parametrize(
    ("answer", "words"),
    [("!9", "not loaded"), ("!18", "reboot"), ("!28", "error 28"), ("!999", "container"), (0, "finds no GPU")],
)
def test_a_driver_that_does_not_start_says_why(machine, answer, words):
    put(machine.nvml / "count", answer)
    machine.zone("0", "package-0", 50)
    measured = machine.simulate(2)
    assert measured.joules == 100 and words in by_id(measured)["gpu"].reason


@pytest.mark.parametrize("code", [4, 17])
def test_a_forbidden_gpu_does_not_hide_the_others(machine, monkeypatch, code):
    machine.gpu(handle=f"!{code}")
    machine.gpu()
    assert counted(machine.simulate(1)) == ["GPU-1abc-def"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # CUDA numbers only those that it can open
    assert counted(machine.simulate(1)) == ["GPU-1abc-def"]


def test_a_name_that_is_not_text(machine):
    machine.gpu(200, name=b"\xf8\x95")
    measured = machine.simulate(1)
    assert (measured.joules, measured.devices[0].model) == (200, "unnamed NVIDIA GPU")


@pytest.mark.parametrize(
    ("visible", "indexes"),
    [("3", [3]), ("GPU-3abc-def", [3]), ("GPU-3a", [3]), ("", []), ("-1", []), ("GPU-", []), ("1, 2,9,3", [1, 2])],
)
def test_cuda_visible_devices(machine, monkeypatch, visible, indexes):
    for index in range(8):
        machine.gpu(100 + index)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    measured = machine.simulate(1)
    assert counted(measured) == [f"GPU-{index}abc-def" for index in indexes]
    assert measured.joules == (sum(100 + index for index in indexes) or None)
    assert counted(machine.simulate(1, gpus=["5", "gpu-5ABC"])) == ["GPU-5abc-def"]


def test_cuda_indexes_of_unlike_gpus_are_not_guessed(machine, monkeypatch):
    machine.gpu()
    machine.gpu(name="NVIDIA H100")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert "PCI_BUS_ID" in machine.simulate(1).reason
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert counted(machine.simulate(1)) == ["GPU-0abc-def"]


def test_mig_slices_count_their_board_once(machine, monkeypatch):
    machine.gpu(50)
    machine.gpu(165, mig=1)
    for name in ("MIG-a", "MIG-b", "MIG-c"):
        put(machine.nvml / name, 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b,MIG-c,MIG-GPU-1abc-def/1/0")
    measured = machine.simulate(10)
    assert (measured.joules, measured.devices[0].shared, measured.hardware) == (1650, True, "NVIDIA L4 at 300 W (MIG)")
    assert "every slice" in measured.warnings[0]
    assert counted(machine.simulate(1, gpus=["MIG-GPU-1abc-def/1/0"])) == ["GPU-1abc-def"]


def test_doctor_sees_each_gpu(machine):
    machine.gpu(energy="!3")
    machine.gpu(handle="!4")
    working, forbidden, cpu = describe_sensors()
    assert (working.ok, working.detail) == (True, "NVIDIA L4, power readings only")
    assert not forbidden.ok and "/dev/nvidia" in forbidden.fix
    assert not cpu.ok and "modprobe" in cpu.fix
