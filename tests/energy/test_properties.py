"""Random power curves, wraps and sampling times, against their exact integral."""

import math
import random
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.energy.rig import AMD_RANGE, DRAM_RANGE, INTEL_RANGE, Machine

waves = st.tuples(st.floats(5, 400), st.floats(0, 0.9), st.floats(0.05, 1), st.floats(0, 6))


def watts(wave, t):
    mean, depth, speed, phase = wave
    return mean * (1 + depth * math.sin(speed * t + phase))


def joules(wave, t):
    mean, depth, speed, phase = wave
    return mean * (t - depth / speed * (math.cos(speed * t + phase) - math.cos(phase)))


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cpu=waves,
    gpu=waves,
    span=st.sampled_from([INTEL_RANGE, AMD_RANGE, DRAM_RANGE, 1_500_000_000]),
    wrap_at=st.floats(0, 1),
    seconds=st.floats(5, 20),
    has_counter=st.booleans(),
    seed=st.integers(0, 999),
)
def test_within_a_thousandth(machine, cpu, gpu, span, wrap_at, seconds, has_counter, seed):
    for folder in (machine.powercap, machine.nvml):
        shutil.rmtree(folder)
    machine, jitter = Machine(machine.nvml.parent), random.Random(seed)
    start = span - joules(cpu, wrap_at * seconds) * 1e6
    machine.zone("0", "package-0", span=span, counter=lambda t: int(start + joules(cpu, t) * 1e6) % span)
    machine.gpu(
        power=lambda t: round(watts(gpu, t) * 1000),
        energy=(lambda t: int(2**40 + joules(gpu, t) * 1000)) if has_counter else "!3",
    )
    measured = machine.simulate(seconds, late=lambda _: jitter.uniform(0, 0.8 if has_counter else 0.02))
    assert [device.joules for device in measured.devices] == approx([joules(gpu, seconds), joules(cpu, seconds)], 1e-3)
    timeline = measured.timeline
    assert sum(timeline.watts) * timeline.step_s == approx(measured.joules, abs=0.051 * seconds)
