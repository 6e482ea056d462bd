"""The rates for one call: the user's own, or else those of genai-prices."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.gateway.route import Route
from harness.records.calls import Price, Tokens
from harness.records.errors import InputError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

OVERRIDE = "harness.toml"

_VENDOR = re.compile(r"^(models|anthropic|openai|google|gemini|xai|x-ai)/")
_SNAPSHOT = re.compile(r"-20\d\d-?\d\d-?\d\d$")


def find_price(
    model: str,
    tokens: Tokens,
    when: datetime,
    overrides: Mapping[str, Price],
    modifiers: Mapping[str, str] | None = None,
) -> tuple[Price, str] | None:
    """The rates and their source. None for an unknown model, or for `Call.modifiers` that have no known rates."""
    if price := own_price(model, overrides):
        return price, OVERRIDE
    context = dict(modifiers or {})
    listed = _listed(model, context.pop("seller", None))
    if listed is None:
        return None
    variants = [v.when for v in listed.price_variants or () if not v.constraint or v.constraint.active(when)]
    if not all(any(variant.get(key) == value for variant in variants) for key, value in context.items()):
        return None
    sheet = vars(listed.get_prices(when, context))
    rates = {name: _rate(sheet.get(f"{name}_mtok"), tokens.prompt) for name in Price.model_fields}
    if rates["input"] is None or rates["output"] is None:
        return None
    return Price.model_validate(rates), _source()


def route_price(
    route: Route, model: str | None, tokens: Tokens, modifiers: Mapping[str, str] | None = None
) -> tuple[Price, str] | None:
    """Today's rates on `route`. A local server has one price, the user's, whatever it calls its model."""
    if route.local:
        price = own_price(model or "", route.prices) or own_price(route.model or "", route.prices)
        return (price, OVERRIDE) if price else None
    modifiers = {**(modifiers or {}), **seller(route)}
    return find_price(model, tokens, datetime.now(UTC), route.prices, modifiers) if model else None


def seller(route: Route) -> dict[str, str]:
    """For `Call.modifiers`: the listed company at the route's address, whose rates may not be the model maker's."""
    if route.local or route.official or not route.base_url:
        return {}
    from genai_prices.data_snapshot import get_snapshot

    try:
        return {"seller": get_snapshot().find_provider(None, None, route.url("")).id}
    except LookupError:
        return {}


def require_price(route: Route) -> None:
    if route.local or route.model is None or route_price(route, route.model, Tokens()):
        return
    raise InputError(
        f"No price is known for the model {route.model!r}, so the cap could not hold. Check its spelling, say "
        "`local = true` in the tier if you serve it yourself, or add its dollars per million tokens to "
        "harness.toml:\n\n"
        f"[prices.{json.dumps(route.model, ensure_ascii=False)}]\n"
        "input = 1.00\noutput = 5.00\ncache_read = 0.10   # optional\ncache_write = 1.25  # optional"
    )


def stem(model: str) -> str:
    """A model's name without its vendor and its snapshot date."""
    return _SNAPSHOT.sub("", _VENDOR.sub("", model.lower()))


def own_price(model: str, overrides: Mapping[str, Price]) -> Price | None:
    if not overrides or model in overrides:
        return overrides.get(model)
    # A price for one dated snapshot says nothing about another.
    undated = (name for name in overrides if not (_SNAPSHOT.search(name) and _SNAPSHOT.search(model)))
    return next((overrides[name] for name in undated if stem(name) == stem(model)), None)


@lru_cache(maxsize=1024)
def _listed(model: str, seller: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    with_vendor = (model, _SNAPSHOT.sub("", model)) if seller else ()
    for name in (*with_vendor, _VENDOR.sub("", model.lower()), stem(model)):
        try:
            return get_snapshot().find_provider_model(name, None, seller, None)[1]
        except LookupError:
            continue
    return None


def _rate(rate: Any, prompt: int) -> float | None:
    """A long-context tier reprices the whole call."""
    if hasattr(rate, "tiers"):
        rate = next((tier.price for tier in reversed(rate.tiers) if prompt > tier.start), rate.base)
    return None if rate is None else float(rate)


def _source() -> str:
    from genai_prices import __version__

    return f"genai-prices {__version__}"
