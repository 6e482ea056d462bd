"""Gemini, as the provider speaks it."""

from collections.abc import Iterator

from harness.records.calls import Tokens
from harness.scripted.script import Json, Prompt, Reply, Tool, pieces


def prompt(body: Json) -> Prompt:
    parts = [part for content in body["contents"] for part in content["parts"]]
    results = (part.get("functionResponse") or part.get("function_response") for part in parts)
    return Prompt(
        tools=[
            Tool(function["name"], function.get("parametersJsonSchema") or function.get("parameters", {}))
            for tool in body.get("tools", ())
            for function in tool.get("functionDeclarations") or tool.get("function_declarations", ())
        ],
        said=" ".join(part.get("text", "") for part in parts),
        results=[str(result) for result in results if result],
    )


def billed(tokens: Tokens) -> Tokens:
    """Gemini has no class for cache writes."""
    return tokens.replace(input=tokens.input + tokens.cache_write, cache_write=0, cache_write_1h=0)


def whole(reply: Reply) -> Json:
    return _chunk(reply, [{"text": reply.text}, *_calls(reply)], last=True)


def events(reply: Reply, _: Json) -> Iterator[Json | str]:
    yield from (_chunk(reply, [{"text": piece}], last=False) for piece in pieces(reply.text))
    yield _chunk(reply, _calls(reply) or [{"text": ""}], last=True)


def _calls(reply: Reply) -> list[Json]:
    if reply.use is None:
        return []
    call = {"name": reply.use.tool.name, "args": reply.use.arguments}
    return [{"functionCall": call, "thoughtSignature": "c2NyaXB0ZWQ="}]


def _chunk(reply: Reply, parts: list[Json], *, last: bool) -> Json:
    tokens = reply.tokens
    prompt_tokens = tokens.input + tokens.cache_read
    written = tokens.output - tokens.reasoning if last else 1
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    return {
        "candidates": [candidate | {"finishReason": "STOP"} if last else candidate],
        "usageMetadata": {
            "promptTokenCount": prompt_tokens,
            "cachedContentTokenCount": tokens.cache_read,
            "candidatesTokenCount": written,
            "thoughtsTokenCount": tokens.reasoning,
            "totalTokenCount": prompt_tokens + written + tokens.reasoning,
        },
        "modelVersion": reply.model,
        "responseId": reply.id,
    }
