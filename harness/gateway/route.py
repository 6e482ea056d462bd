"""Where an attempt's calls go, and on what terms."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harness.records.calls import Price, WireProtocol
from harness.records.errors import InputError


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

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[ -~]*", (self.api_key or "").strip()):
            raise InputError("The API key holds a line break or a character that no key has. Copy it again.")
        if self.base_url and re.search(r"://[^/]*@", self.base_url):
            raise InputError("base_url holds a login. Put the key in a variable, and name that in api_key_env.")
        for place in filter(None, [self.base_url, *self.hosts]):
            try:
                host_and_port(place)
            except ValueError as error:
                raise InputError(f"{place!r} is not an address: {error}.") from error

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
        return parts._replace(netloc=parts.netloc.lower(), path=base + path, fragment="").geturl()


def host_and_port(place: str) -> tuple[str, int]:
    """Of an address or of `host[:port]`. The port is 443 unless given."""
    parts = urlsplit(place.strip() if "://" in place else f"//{place.strip()}")
    if not parts.hostname:
        raise ValueError("it names no host")
    return parts.hostname, parts.port or 443


def proxy_for(url: str) -> str | None:
    """The proxy that the user's settings name for `url`. This machine's own servers are always reached directly."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if _is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if proxy and proxy.startswith("socks"):
        raise InputError("The gateway cannot use a SOCKS proxy. Set HTTPS_PROXY to an HTTP proxy, or use NO_PROXY.")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
