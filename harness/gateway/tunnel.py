"""An HTTP CONNECT proxy to a few named hosts, for agents that must talk to their own back end."""

import asyncio
import base64
import socket
from contextlib import ExitStack, closing, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.gateway.account import Account
from harness.gateway.health import Fault
from harness.gateway.route import proxy_for

CONNECT_S = 30
MAX_TUNNELS = 128

Address = tuple[str | None, int]
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Tunnel:
    def __init__(self, account: Account) -> None:
        self._health = account.health
        self._allowed = {_address(host) for host in account.route.hosts}
        self._open: set[asyncio.Task[Any]] = set()
        self.in_flight: set[asyncio.Task[Any]] = set()  # always empty: a tunnel holds no usage to wait for

    async def start(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._accept, sock=listener)

    def stop_accepting(self) -> None:
        self._server.close()

    async def close(self) -> None:
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._open) >= MAX_TUNNELS:
            return writer.close()
        task = asyncio.create_task(self._serve(reader, writer))
        self._open.add(task)
        task.add_done_callback(self._open.discard)
        return None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError), ExitStack() as stack:
            method, target, *_ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ")
            if method != "CONNECT" or (address := _address(target)) not in self._allowed:
                writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                return
            now = asyncio.get_running_loop().time()
            try:
                far_reader, far_writer = await asyncio.wait_for(_connect(address, stack), CONNECT_S)
            except (OSError, EOFError):
                self._health.note(0, Fault(f"the agent's back end, {address[0]}, could not be reached"), now)
                writer.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
                return
            self._health.note(0, None, now)
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


def _address(host: str) -> Address:
    parts = urlsplit(host if "://" in host else f"//{host}")
    return parts.hostname, parts.port or 443


async def _connect(address: Address, stack: ExitStack) -> Streams:
    host, port = address
    target = f"[{host}]:{port}" if host and ":" in host else f"{host}:{port}"
    proxy = urlsplit(proxy_for(f"https://{target}") or "")
    secure = proxy.scheme == "https"
    first_hop = (proxy.hostname, proxy.port or (443 if secure else 80)) if proxy.hostname else address
    reader, writer = await asyncio.open_connection(*first_hop, ssl=secure or None)
    stack.callback(writer.close)
    if proxy.hostname:
        login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        credentials = f"Proxy-Authorization: Basic {login}\r\n" if proxy.username else ""
        writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials}\r\n".encode())
        if (await reader.readuntil(b"\r\n\r\n"))[9:10] != b"2":
            raise ConnectionRefusedError
    return reader, writer


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
        sink.write_eof()
    except (OSError, NotImplementedError):  # TLS cannot close just one direction
        sink.close()
