"""Agent CLIs, installed once on the host so that no sandbox needs a network."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

from harness.agents.tiers import Agent
from harness.records.errors import InfraError, InputError
from harness.sandbox.runtime import make_readable
from harness.system.files import built_once, cache_key
from harness.system.folders import cache_dir

# npm's name for this machine's processor, which is also the sandbox's.
ARCH = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def install(agent: Agent) -> Path | None:
    """The folder that the sandbox gets read-only, as {agent}."""
    wanted = agent.adapter.install
    if wanted is None:
        return None
    if wanted.path:
        folder = (agent.adapter_file.parent / Path(wanted.path).expanduser()).resolve()
        if not folder.is_dir():
            raise InputError(f"{agent.adapter_file}: install.path: there is no folder {folder}.")
        return folder
    return built_once(cache_dir("agents") / cache_key(wanted.npm, ARCH), lambda folder: _npm(wanted.npm, folder))


def _npm(packages: list[str], folder: Path) -> None:
    if not shutil.which("npm"):
        raise InputError(f"Installing {packages[0]} needs npm. Install Node.js, which brings it.")
    print(f"Installing {', '.join(packages)}; this happens once.", file=sys.stderr)
    command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(folder), *packages]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        raise InfraError(f"npm could not install {packages[0]}:\n{done.stderr.strip()[-600:]}")
    make_readable(folder)
