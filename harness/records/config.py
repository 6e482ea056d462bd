"""What users type: harness.toml and adapters."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from harness.records.base import Amount, Name, Record
from harness.records.calls import Price, WireProtocol
from harness.records.energy import Size, TokenJoules

Temperature = Annotated[float, Field(ge=0, le=2)]
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]


class TierEnergy(Record):
    """Joules per token that replace the rate sheet's."""

    low: TokenJoules | None = None
    central: TokenJoules | None = None
    high: TokenJoules | None = None
    index: TokenJoules | None = None


class ModelServer(Record):
    """How a sweep starts a local tier's model server."""

    command: Annotated[list[str], Field(min_length=1)]
    health_url: Address | None = None
    start_timeout_s: Annotated[float, Field(gt=0)] = 600
    idle_s: Amount = 10  # how long its idle power is measured, as the baseline
    env: dict[str, str] = {}


class Tier(Record):
    """An adapter, a model and its settings: one row of the leaderboard."""

    adapter: Name | None = None  # implied inside an adapter's own file
    model: str | None = None
    base_url: Address | None = None
    api_key_env: str | None = None
    company: str | None = None
    temperature: Temperature | None = None
    training_cutoff: date | None = None
    local: bool = False
    gpus: list[str] | None = None  # the GPUs that serve a local model, by UUID or index
    server: ModelServer | None = None
    size: Size | None = None
    energy: TierEnergy | None = None


class Install(Record):
    """A pinned package that is installed once on the host and mounted read-only."""

    npm: list[Annotated[str, Field(pattern=r"^@?[\w./-]+@\d[\w.-]*$")]] = []  # name@version
    path: str | None = None  # or a folder that is already there, relative to the adapter's file


class Adapter(Record):
    """How to install and start one agent CLI."""

    format: Literal[1] = 1
    title: str | None = None
    version: str | None = None
    protocol: WireProtocol | None = None
    control: bool = False  # uses no model, and may read the merged fix
    command: Annotated[list[str], Field(min_length=1)]
    env: dict[str, str] = {}
    files: dict[str, str] = {}  # written below the agent's home folder
    install: Install | None = None
    tiers: dict[Name, Tier] = {}


class Config(Record):
    """harness.toml."""

    format: Literal[1] = 1
    tiers: dict[Name, Tier] = {}
    prices: dict[str, Price] = {}  # by model
