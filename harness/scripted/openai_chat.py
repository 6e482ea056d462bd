"""OpenAI Chat Completions, as the provider speaks it."""

import json
import time
from collections.abc import Iterator

from harness.records.calls import Tokens
from harness.scripted.script import Json, Prompt, Reply, Tool, pieces


def prompt(body: Json) -> Prompt:
    functions = [tool["function"] for tool in body.get("tools") or () if "function" in tool]
    messages = body["messages"]
    return Prompt(
        tools=[Tool(function["name"], function.get("parameters", {})) for function in functions],
        said=" ".join(str(message["content"]) for message in messages if message["role"] in ("system", "user")),
        results=[str(message["content"]) for message in messages if message["role"] == "tool"],
    )


def billed(tokens: Tokens) -> Tokens:
    return tokens.replace(cache_write_1h=0)


def usage(tokens: Tokens, prompt_name: str, output_name: str) -> Json:
    prompt_tokens = tokens.input + tokens.cache_read + tokens.cache_write
    return {
        prompt_name: prompt_tokens,
        f"{prompt_name}_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        output_name: tokens.output,
        f"{output_name}_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": prompt_tokens + tokens.output,
    }


def whole(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if use := reply.use:
        function = {"name": use.tool.name, "arguments": json.dumps(use.arguments)}
        message["tool_calls"] = [{"id": f"call_{reply.id}", "type": "function", "function": function}]
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if use else "stop"}],
        "usage": usage(reply.tokens, "prompt_tokens", "completion_tokens"),
    }


def events(reply: Reply, body: Json) -> Iterator[Json | str]:
    completion = whole(reply)
    choice = completion["choices"][0]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    deltas: list[Json] = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(reply.text))]
    for call in choice["message"].get("tool_calls", ()):
        function = call["function"]
        deltas.append({"tool_calls": [call | {"index": 0, "function": function | {"arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": p}}]} for p in pieces(function["arguments"])]
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (body.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": completion["usage"]}
    yield "[DONE]"
