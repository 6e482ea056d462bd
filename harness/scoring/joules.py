"""Token-based energy: the estimate and the Joule Index's own scale."""

from collections.abc import Sequence
from math import fsum

from harness.records.calls import Call, Tokens, Usage
from harness.records.energy import Energy, Estimated, TokenJoules


def tokens_joules(tokens: Tokens, rates: TokenJoules) -> float:
    return (
        tokens.input * rates.input
        + tokens.cache_read * rates.cache_read
        + tokens.cache_write * rates.cache_write
        + tokens.output * rates.output
    )


def token_energy(energy: Energy, usage: Usage, calls: Sequence[Call], *, local: bool) -> Energy:
    """`energy` with its derived figures worked out afresh."""
    measured = energy.measured.joules
    per_token = round(measured / usage.output, 9) if local and measured is not None and usage.output else None
    energy = energy.replace(measured_joules_per_token=per_token, index_joules=None)
    if usage.output is None:
        return energy.replace(estimated=Estimated(reason=usage.reason))
    counted = [(call.tokens, call.model or "") for call in calls if call.tokens]
    models = {model for _, model in counted}
    if unknown := sorted(models - energy.rates.keys()):
        names = ", ".join(model or "an unnamed model" for model in unknown)
        return energy.replace(estimated=Estimated(reason=f"no size class for {names}; set the tier's `size`"))

    def total(scale: str) -> float:
        return round(fsum(tokens_joules(tokens, getattr(energy.rates[model], scale)) for tokens, model in counted), 9)

    return energy.replace(
        estimated=Estimated(low=total("low"), central=total("central"), high=total("high")),
        index_joules=total("index") if all(energy.rates[model].index for model in models) else None,
    )
