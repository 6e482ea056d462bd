"""The fixed scaffold for comparing bare models: one shell tool, in a loop, over OpenAI Chat.

Any change to what the model sees here changes results, so raise `version` in minimal.toml with it.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from typing import Any

MAX_TURNS = 200
COMMAND_TIMEOUT_S = 300
OUTPUT_BYTES = 16_000
RETRY_WAITS_S = (1, 4, 15, 40)
SYSTEM = (
    "You are a software engineer. Work with the shell tool; each command starts afresh in the repository's root. "
    "When the work is done, answer without calling the tool."
)
SHELL_TOOL = {
    "type": "function",
    "function": {
        "name": "shell",
        "description": "Runs a shell command, and returns its exit code and output.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
    },
}


def main(model: str, temperature: str, prompt: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    settings = {"model": model, "tools": [SHELL_TOOL]} | ({"temperature": float(temperature)} if temperature else {})
    for _ in range(MAX_TURNS):
        answer = ask({**settings, "messages": messages})
        print(json.dumps(answer), flush=True)
        if not answer.get("tool_calls"):
            return
        # Some providers refuse a tool call that comes back without the reasoning that led to it.
        kept = {key: answer[key] for key in ("tool_calls", "reasoning_content", "reasoning_details") if answer.get(key)}
        messages.append({"role": "assistant", "content": answer.get("content"), **kept})
        for call in answer["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": run(call["function"]["arguments"])})
    sys.exit(f"Still not done after {MAX_TURNS} turns.")


def ask(body: dict[str, Any]) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {os.environ['MINIMAL_KEY']}", "Content-Type": "application/json"}
    url = f"{os.environ['MINIMAL_URL']}/v1/chat/completions"
    for wait in (*RETRY_WAITS_S, None):
        try:
            with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
                return dict(json.load(response)["choices"][0]["message"])
        except urllib.error.HTTPError as error:
            if wait is None or (error.code < 500 and error.code != 429):
                sys.exit(f"HTTP {error.code}: {error.read().decode(errors='replace')}")
            time.sleep(wait)
    raise AssertionError


def run(arguments: str) -> str:
    try:
        command = str(json.loads(arguments)["command"])
    except (ValueError, KeyError, TypeError):
        return 'The arguments must be JSON of the form {"command": "..."}.'
    # A file, because a pipe would wait for whatever the command leaves in the background.
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("w", errors="replace") as script:
        print(command, file=script, flush=True)
        process = subprocess.Popen(["sh", script.name], stdout=output, stderr=output, start_new_session=True)
        try:
            ending = f"exit code {process.wait(COMMAND_TIMEOUT_S)}"
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            ending = f"stopped after {COMMAND_TIMEOUT_S} s"
        size, half = output.seek(0, os.SEEK_END), OUTPUT_BYTES // 2
        head = os.pread(output.fileno(), half, 0)
        tail = os.pread(output.fileno(), half, max(half, size - half))
    return f"{ending}\n" + (head + (b"\n[...]\n" if size > OUTPUT_BYTES else b"") + tail).decode(errors="replace")


if __name__ == "__main__":
    main(*sys.argv[1:])
