"""Where an attempt's calls go, and on what terms."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harness.records.calls import Price, WireProtocol


@dataclass(frozen=True)
class Provider:
    base_url: str  # as its SDK takes it
    key_env: str


PROVIDERS: dict[WireProtocol, Provider] = {
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai-chat": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openai-responses": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "gemini": Provider("https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
}


@dataclass(frozen=True)
class Route:
    protocol: WireProtocol | None  # None: the agent has its own back end, and gets a tunnel to `hosts`
    model: str | None = None
    base_url: str | None = None  # None: the provider's
    api_key: str | None = field(default=None, repr=False)
    cap_usd: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    local: bool = False
    hosts: Sequence[str] = ()

    @property
    def official(self) -> bool:
        """Whether calls go to the provider's own address."""
        return self.protocol is not None and self.url("") == Route(self.protocol).url("")

    def url(self, path: str) -> str:
        """The upstream address of `path`, which for OpenAI's protocols lies below the version."""
        assert self.protocol
        parts = urlsplit((self.base_url or PROVIDERS[self.protocol].base_url).strip())
        base = re.sub(r"/(chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
        base = (base or "/v1") if self.protocol.startswith("openai") else re.sub(r"/v1(beta)?$", "", base)
        login, at, host = parts.netloc.rpartition("@")
        return parts._replace(netloc=login + at + host.lower(), path=base + path, fragment="").geturl()


def proxy_for(url: str) -> str | None:
    """The proxy that the user's settings name for `url`. This machine's own servers are always reached directly."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if _is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
