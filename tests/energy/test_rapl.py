import os
import shutil

import pytest
from pytest import approx

from harness.energy.sensors import describe_sensors
from tests.energy.rig import AMD_RANGE, DRAM_RANGE, INTEL_RANGE, by_id

MMIO = "intel-rapl-mmio:0"
# Zones as (entry, name, watts), and the watts that they add up to.
LAYOUTS = {
    "package and core": ([("0", "package-0", 100), ("0:0", "core", 70)], 100),
    "overlapping laptop zones": (
        [
            ("0", "package-0", 3.78),
            ("0:0", "core", 0.84),
            ("0:1", "uncore", 0.21),
            ("1", "psys", 9.61),
            (MMIO, "package-0", 3.78),
        ],
        3.78,
    ),
    "mmio twin": ([("0", "package-0", 34), (MMIO, "package-0", 34)], 34),
    "mmio twin with dram": (
        [("0", "package-0", 34), ("0:2", "dram", 2), (MMIO, "package-0", 34), (f"{MMIO}:0", "dram", 2)],
        36,
    ),
    "mmio alone": ([(MMIO, "package-0", 34)], 34),
    "psys between two sockets": (
        [
            ("0", "package-0", 100),
            ("0:0", "dram", 10),
            ("1", "psys", 400),
            ("2", "package-1", 100),
            ("2:0", "dram", 10),
        ],
        220,
    ),
    "mirrored dies": ([("0", "package-0-die-0", 68), ("1", "package-0-die-1", 68)], 68),
    "mirrored dies on two sockets": (
        [(str(n), f"package-{n // 2}-die-{n % 2}", 68 + n // 2) for n in range(4)],
        68 + 69,
    ),
    "independent dies that start level": ([("0", "package-0-die-0", 100), ("1", "package-0-die-1", 90)], 190),
}


@pytest.mark.parametrize(("zones", "watts"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_joule_is_counted_once(machine, zones, watts):
    for zone in zones:
        machine.zone(*zone)
    measured = machine.simulate(3)
    assert measured.joules == approx(watts * 3)
    assert sum(device.joules for device in measured.devices if device.counted) == approx(watts * 3)
    assert measured.timeline.watts == approx([watts] * 3, abs=0.05)


def test_independent_dies_at_equal_power_add_up(machine):
    machine.zone("0", "package-0-die-0", 100)
    machine.zone("1", "package-0-die-1", 100, start=77_000_000)
    assert machine.simulate(3).joules == approx(600)


def test_platform_is_reported_apart(machine):
    machine.zone("0", "package-0", 100)
    machine.zone("1", "psys", 160)
    measured = machine.simulate(3)
    assert (measured.joules, by_id(measured)["psys"].joules) == (300, 480)


@pytest.mark.parametrize(
    ("watts", "seconds", "start", "span"),
    [
        (3, 1, INTEL_RANGE - 1_000_000, INTEL_RANGE),
        (100, 3, INTEL_RANGE - 150_000_000, INTEL_RANGE),
        (100, 3, INTEL_RANGE - 299_000_000, INTEL_RANGE),
        (280, 600, 0, AMD_RANGE),
    ],
    ids=["once", "mid-window", "at the window's end", "several times"],
)
def test_wraps(machine, watts, seconds, start, span):
    machine.zone("0", "package-0", watts, start=start, span=span)
    assert machine.simulate(seconds).joules == approx(watts * seconds)


def test_each_zone_wraps_at_its_own_range(machine):
    machine.zone("0", "package-0", 50)
    machine.zone("0:0", "dram", 5, start=65711999613, span=DRAM_RANGE)
    assert machine.simulate(1).joules == approx(55)


def resetting(at):
    return lambda t: round(1e9 + 100e6 * t if t < at else 100e6 * (t - at))


def test_a_reset_is_a_gap_and_a_short_window_has_no_total(machine):
    machine.zone("0", "package-0", counter=resetting(1.5))
    measured = machine.simulate(3)
    (gap,) = by_id(measured)["package-0"].gaps
    assert (gap.start_s, gap.end_s, gap.reason) == (1, 2, "the counter was reset")
    assert measured.joules is None and by_id(measured)["package-0"].joules is None
    assert "incomplete" in measured.reason
    assert measured.timeline.watts == [100, None, 100]


def test_a_long_window_outlives_a_reset_with_a_warning(machine):
    machine.zone("0", "package-0", counter=resetting(50.5))
    measured = machine.simulate(200)
    assert measured.joules == approx(19_900)
    assert measured.warnings == ["package-0 lacks 1.0 s of 200.0 s: the counter was reset"]
    assert len(measured.timeline.watts) == 120


def test_a_fall_with_no_range_is_a_gap(machine):
    zone = machine.zone("0", "package-0", counter=lambda t: 10_000 if t else 4_000_000_000)
    (zone / "max_energy_range_uj").unlink()
    measured = machine.simulate(1)
    assert measured.joules is None and "range cannot be read" in measured.reason


def test_a_pause_that_could_hide_a_wrap_is_a_gap(machine):
    machine.zone("0", "package-0", 280, span=AMD_RANGE)
    measured = machine.simulate(600, late=lambda now: 300 * (now == 10))
    assert measured.joules is None and "hide a wrap" in measured.reason


def test_failed_reads_are_bridged(machine):
    machine.zone("0", "package-0", counter=lambda t: "" if 1 < t < 4 else round(100e6 * t))
    measured = machine.simulate(6)
    assert (measured.joules, measured.warnings) == (600, [])


def test_a_zone_that_stops_answering_leaves_the_reading_incomplete(machine):
    machine.zone("0", "package-0", counter=lambda t: "" if t else 5)
    machine.gpu()
    assert "incomplete" in machine.simulate(6).reason


def test_a_counter_that_stands_still_is_not_zero(machine):
    machine.zone("0", "package-0", 0)
    measured = machine.simulate(3)
    assert measured.joules is None and "does not move" in measured.reason


def test_no_permission_names_the_fix(machine, monkeypatch):
    for zone in (machine.zone("0", "package-0", 100), machine.zone("0:0", "dram", 5)):
        for name in ("energy_uj", "max_energy_range_uj"):
            (zone / name).chmod(0)
    monkeypatch.chdir(machine.powercap)  # the folders above it are private
    monkeypatch.setenv("HARNESS_POWERCAP_ROOT", ".")
    describe_sensors()  # imports everything while this is still root
    user = os.geteuid()
    os.seteuid(user or 65534)  # root ignores modes
    try:
        measured, states = machine.simulate(0), describe_sensors()
    finally:
        os.seteuid(user)
    assert measured.joules is None and "harness doctor" in measured.reason
    assert not any(state.ok for state in states)
    assert sum('SUBSYSTEM=="powercap"' in (state.fix or "") for state in states) == 1


def test_dangling_links_advise_the_host(machine):
    (machine.powercap / "intel-rapl:0").symlink_to("../../devices/virtual/powercap/intel-rapl/intel-rapl:0")
    measured = machine.simulate(1)
    assert measured.joules is None and "on the host" in measured.reason


@pytest.mark.parametrize("absent", [False, True])
def test_without_zones_the_gpu_is_still_read(machine, absent):
    if absent:
        shutil.rmtree(machine.powercap)
    assert machine.simulate(1).joules is None
    machine.gpu(200)
    measured = machine.simulate(5)
    assert (measured.joules, measured.hardware) == (1000, "NVIDIA L4 at 300 W")
    assert by_id(measured)["cpu"].joules is None and "no RAPL" in by_id(measured)["cpu"].reason
