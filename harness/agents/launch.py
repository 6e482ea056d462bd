"""From an adapter's description to the job that starts it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.agents.install import ARCH
from harness.agents.tiers import Agent
from harness.sandbox.base import Job, Sandbox, Toolchain, inside
from harness.sandbox.jobs import python_inside
from harness.system.changes import PLAIN, File, write_files


@dataclass(frozen=True)
class Launch:
    """What differs from one attempt to the next."""

    tree: Path
    exchange: Path
    toolchain: Toolchain
    prompt: str = ""
    fix_patch: bytes = b""
    gateway_url: str = ""
    token: str = ""


def agent_job(sandbox: Sandbox, agent: Agent, installed: Path | None, launch: Launch) -> Job:
    adapter, temperature = agent.adapter, agent.tier.temperature
    home = f"{inside(sandbox, 'io', launch.exchange)}/home"
    values = {
        "prompt": launch.prompt,
        "model": agent.tier.model or "",
        "gateway": launch.gateway_url,
        "token": launch.token,
        "temperature": "" if temperature is None else str(temperature),
        "agent": inside(sandbox, "agent", installed or Path()),
        "arch": ARCH,
        "home": home,
        "python": python_inside(sandbox),
    }
    files = {path: File(PLAIN, fill(text, values).encode()) for path, text in adapter.files.items()}
    if adapter.control and any("{fix}" in word for word in adapter.command):
        values["fix"], files["fix.patch"] = f"{home}/fix.patch", File(PLAIN, launch.fix_patch)
    (launch.exchange / "home").mkdir(parents=True, exist_ok=True)
    write_files(launch.exchange / "home", files)
    return Job(
        command=[fill(word, values) for word in adapter.command],
        tree=launch.tree,
        exchange=launch.exchange,
        toolchain=launch.toolchain,
        env={name: fill(text, values) for name, text in adapter.env.items()},
        mounts={"agent": installed} if installed else {},
        path=[f"{values['agent']}/bin", values["agent"]] if installed else [],
        relay=bool(launch.gateway_url),
    )


def fill(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in a bug report stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)
