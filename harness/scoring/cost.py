"""Tokens and dollars, from calls."""

from collections.abc import Sequence
from math import fsum

from harness.records.calls import Call, Price, Tokens, Usage

TOKEN_CLASSES = ("input", "cache_read", "cache_write", "output")


def tokens_usd(tokens: Tokens, price: Price) -> float:
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    cache_write_1h = cache_write if price.cache_write_1h is None else price.cache_write_1h
    for_an_hour = min(tokens.cache_write_1h, tokens.cache_write)
    per_million = (
        tokens.input * price.input
        + tokens.cache_read * cache_read
        + (tokens.cache_write - for_an_hour) * cache_write
        + for_an_hour * cache_write_1h
        + tokens.output * price.output
    )
    return round(per_million / 1e6, 12)


def call_usd(call: Call) -> float | None:
    return tokens_usd(call.tokens, call.price) if call.tokens and call.price else None


def total_usage(usage: Usage, calls: Sequence[Call]) -> Usage:
    """The totals over `calls`, from the source that `usage` names."""
    counted = [call.tokens for call in calls if call.tokens]
    unfinished = sum(call.outcome in ("cut", "unknown") for call in calls)
    if silent := sum(call.outcome == "answered" and not call.tokens for call in calls):
        return Usage(source=usage.source, reason=f"{silent} of the answers held no usage")
    if not counted and unfinished:
        return Usage(source=usage.source, reason="no call ended with its usage")
    if not counted and usage.source == "reported":
        return Usage(source=usage.source, reason="the CLI reported no usage")
    reasons = [f"{unfinished} of the calls ended before their final usage"] if unfinished else []
    if uncounted := sorted({name for call in calls for name in call.uncounted}):
        reasons.append(f"the provider also counted {', '.join(uncounted)}, which this release does not know")
    return Usage(
        source=usage.source,
        input=sum(tokens.input for tokens in counted),
        cache_read=sum(tokens.cache_read for tokens in counted),
        cache_write=sum(tokens.cache_write for tokens in counted),
        output=sum(tokens.output for tokens in counted),
        lower_bound=unfinished > 0,
        reason="; ".join(reasons) or None,
    )


def total_usd(usage: Usage, calls: Sequence[Call]) -> tuple[float | None, str | None]:
    """Dollars, or null and the reason."""
    if usage.output is None:
        return None, usage.reason
    if unpriced := sorted({_priced_as(call) for call in calls if call.tokens and not call.price}):
        return None, f"no price for {', '.join(unpriced)}"
    return round(fsum(call_usd(call) or 0 for call in calls), 12), None


def _priced_as(call: Call) -> str:
    terms = "".join(f" with {name} {value}" for name, value in call.modifiers.items())
    return (call.model or "an unnamed model") + terms
