"""Anthropic Messages, as the provider speaks it."""

import json
from collections.abc import Iterator

from harness.records.calls import Tokens
from harness.scripted.script import Json, Prompt, Reply, Tool, pieces


def prompt(body: Json) -> Prompt:
    contents = [message["content"] for message in body["messages"]]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    said = [content for content in contents if isinstance(content, str)] + [block.get("text", "") for block in blocks]
    return Prompt(
        tools=[Tool(tool["name"], tool.get("input_schema", {})) for tool in body.get("tools", ())],
        said=" ".join(said),
        results=[str(block.get("content")) for block in blocks if block["type"] == "tool_result"],
    )


def billed(tokens: Tokens) -> Tokens:
    return tokens


def whole(reply: Reply) -> Json:
    tokens = reply.tokens
    content: list[Json] = [{"type": "text", "text": reply.text}]
    if use := reply.use:
        content.append({"type": "tool_use", "id": f"toolu_{reply.id}", "name": use.tool.name, "input": use.arguments})
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": content,
        "stop_reason": "tool_use" if use else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": tokens.input,
            "cache_read_input_tokens": tokens.cache_read,
            "cache_creation_input_tokens": tokens.cache_write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": tokens.cache_write - tokens.cache_write_1h,
                "ephemeral_1h_input_tokens": tokens.cache_write_1h,
            },
            "output_tokens": tokens.output,
            "output_tokens_details": {"thinking_tokens": tokens.reasoning},
            "service_tier": "standard",
        },
    }


def events(reply: Reply, _: Json) -> Iterator[Json | str]:
    message = whole(reply)
    usage = message["usage"]
    so_far = usage | {"output_tokens": 1, "output_tokens_details": None}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": so_far}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty: Json = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {key: usage[key] for key in ("output_tokens", "output_tokens_details")},
    }
    yield {"type": "message_stop"}
