import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.energy import meter
from tests.energy.rig import Machine


@pytest.fixture(scope="session")
def stub_folder(tmp_path_factory):
    """Loads the stub, so that the binding finds it by name. Without NVML_STUB it acts as an unloaded driver."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    library = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("nvml_stub.c")
    subprocess.run(["gcc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library, source], check=True)
    loaded = ctypes.CDLL(str(library))
    if "pynvml" in sys.modules and sys.modules["pynvml"].nvmlLib:  # an earlier test opened a real driver
        sys.modules["pynvml"].nvmlLib = loaded
        sys.modules["pynvml"]._nvmlGetFunctionPointer_cache.clear()
    return library.parent


@pytest.fixture
def machine(stub_folder, tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setenv("HARNESS_POWERCAP_ROOT", str(machine.powercap))
    monkeypatch.setenv("NVML_STUB", str(machine.nvml))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stub_folder))
    monkeypatch.setattr(meter, "_baselines", {})
    monkeypatch.setattr(meter, "SHORT_BASELINE_S", 0.01)
    return machine
