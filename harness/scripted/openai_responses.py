"""OpenAI Responses, as the provider speaks it."""

import json
import time
from collections.abc import Iterator

from harness.scripted import openai_chat
from harness.scripted.script import Json, Prompt, Reply, Tool, pieces

billed = openai_chat.billed
_UNWRITTEN: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


def prompt(body: Json) -> Prompt:
    given = body["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    offered = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
    return Prompt(
        tools=[
            Tool(tool.get("name", tool["type"]), tool.get("parameters") or {}, None if tool is outer else outer["name"])
            for outer in offered
            for tool in outer.get("tools", [outer])
        ],
        said=" ".join(str(item["content"]) for item in items if item.get("role") != "assistant" and "content" in item),
        results=[str(item.get("output")) for item in items if item.get("type", "").endswith("_output")],
    )


def whole(reply: Reply) -> Json:
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    output: list[Json] = [{"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "content": content}]
    if (use := reply.use) and use.tool.name == "tool_search":
        search = {"type": "tool_search_call", "id": f"ts_{reply.id}", "call_id": f"call_{reply.id}"}
        output.append(search | {"execution": "client", "arguments": use.arguments})
    elif use:
        call = {"type": "function_call", "id": f"fc_{reply.id}", "call_id": f"call_{reply.id}", "name": use.tool.name}
        namespace = {"namespace": use.tool.namespace} if use.tool.namespace else {}
        if isinstance(use.arguments, str):
            output.append(
                call | namespace | {"type": "custom_tool_call", "id": f"ctc_{reply.id}", "input": use.arguments}
            )
        else:
            output.append(call | namespace | {"arguments": json.dumps(use.arguments)})
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "error": None,
        "model": reply.model,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": openai_chat.usage(reply.tokens, "input_tokens", "output_tokens"),
    }


def events(reply: Reply, _: Json) -> Iterator[Json | str]:
    for number, (kind, fields) in enumerate(_events(whole(reply))):
        yield {"type": f"response.{kind}", "sequence_number": number} | fields


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        empty = _UNWRITTEN.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        place = {"output_index": index, "item_id": item["id"]}
        for part in item.get("content", ()):
            place["content_index"] = 0
            yield "content_part.added", place | {"part": part | {"text": ""}}
            yield from (("output_text.delta", place | {"delta": p, "logprobs": []}) for p in pieces(part["text"]))
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        if item["type"] == "function_call":
            yield from (("function_call_arguments.delta", place | {"delta": p}) for p in pieces(item["arguments"]))
            yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}
