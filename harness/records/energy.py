"""The three energy figures, kept apart."""

from typing import Literal

from harness.records.base import Amount, Record

Size = Literal["small", "medium", "large"]


class TokenJoules(Record):
    """Joules per token."""

    input: Amount
    cache_read: Amount
    cache_write: Amount
    output: Amount


class EnergyRates(Record):
    """What one model's tokens are taken to cost."""

    size: Size | None
    source: str  # the rate sheet's version, or "tier" when the tier set its own
    low: TokenJoules
    central: TokenJoules
    high: TokenJoules
    index: TokenJoules | None  # the Joule Index's own scale


class Estimated(Record):
    low: Amount | None = None
    central: Amount | None = None
    high: Amount | None = None
    reason: str | None = None


class Measured(Record):
    """NVML and RAPL on the host, over the agent's window."""

    joules: Amount | None = None  # gross
    reason: str | None = None
    disturbed: list[str] = []
    hardware: str | None = None  # equal for readings that may be ranked together


class Energy(Record):
    measured: Measured
    rates: dict[str, EnergyRates] = {}  # by answering model
    estimated: Estimated = Estimated.model_construct()
    index_joules: Amount | None = None
    measured_joules_per_token: Amount | None = None  # local tiers: gross joules over output tokens
