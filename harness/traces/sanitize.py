"""Making a trace fit to publish. Its strings are scrubbed; its diff is kept whole or withheld, never rewritten."""

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from harness.records.base import Record
from harness.records.calls import ToolCall
from harness.records.trace import Trace
from harness.scoring.patches import file_sections
from harness.scoring.paths import is_test
from harness.traces import private

REDACTED = b"[redacted]"
OUTSIDE = "[outside]"

# Public by nature. Every other string is scrubbed, also in fields added later, unless it is one of a fixed set.
_PUBLIC = {
    "Trace": {"attempt", "harness_version", "sweep", "diff"},
    "TaskFacts": {"id", "digest", "base_commit", "fix_commit", "fix", "fail_to_pass", "pass_to_pass"},
    "TierFacts": {"name"},
    "Call": {"tokens", "price"},  # no strings, and thousands of them
    "ToolCall": {"command"},  # scrubbed apart, and harder
}
# The group of each is kept.
_CREDENTIALS = (
    rb"(earer )(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{8,}",
    rb"(ation: ?(?:Basic|[Tt]oken) )[\w.~+/=-]{8,}",
    rb"(://)[^\s/:@\0]{0,100}:[^\s/@\0]{1,500}(?=@)",
    rb"()eyJ(?<![\w-]eyJ)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    rb"([=:](?i:(?<=api[_-]key.)|(?<=_token.)|(?<=secret.)|(?<=password.)|(?<=access_key.)) ?[\"']?)"
    rb"(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{8,}",
)
_COMMENT = rb"#(?<![^\s\0]#) [^\n\0\"']*(?:(?<=\w)'(?=\w)[^\n\0\"']*|\"[^\n\0\"]*\"[^\n\0\"']*)*"
_WORDS = re.sub(rb"[^w ']", b".", re.sub(rb"[\w,.:!?`\[\]\x80-\xff-]", b"w", bytes(range(256))))
_ENGLISH = re.compile(rb" (?:[Tt]he|to|of|are|[Yy]our?|that|[Tt]his|I|[Ww]e|me|should|must|[Nn]ever|because) ")
_MADE_UP = rb"(?i)example|test|fake|dummy|sample|mock|placeholder|invalid|local|xxxx|0000|aaaa|123456|abcdef"
_MADE_UP_MAIL = (
    _MADE_UP + rb"|\b(git|no-?reply|user\d*|foo|bar|you|your\w*|my\w+|name|john|jane|pass\w*|\w"
    rb"|domain|acme|company|e?mail|host)[@.]"
)


def sanitize(
    trace: Trace,
    secrets: Sequence[str],
    new_files: Mapping[str, bytes],
    old_files: Mapping[str, bytes],
    fix_patch: bytes,
    workspace: str,
    *,
    system_prompts: Iterable[str] = (),
    in_tree: Callable[[bytes], bool] = lambda text: False,
) -> Trace:
    """`trace` with nothing private in it, ready to be scored.

    `system_prompts` are those that the agent sent, so that an echo of one is recognised. `in_tree` says whether the bug
    report or any pre-fix file holds a text; it is asked only about what would otherwise withhold the diff.
    """
    public = b"\0".join([fix_patch, *old_files.values()])
    known = _known_values(trace, secrets, system_prompts, workspace)
    known = {value: kind for value, kind in known.items() if not _holds(public, value, kind)}
    if patch := trace.patch:
        leaks = _leaks(patch, new_files, known)
        if kind := next((kind for text, kind in leaks if not _holds(public, text, kind) and not in_tree(text)), None):
            files = sorted({path for path, _ in file_sections(patch)})
            trace = trace.replace(diff=None, diff_withheld=f"it holds {kind}", changed_files=files)

    typed = (tool.command or "" for call in trace.calls for tool in call.tools)
    commands = _in_one_pass(typed, lambda data: _without_prose(_scrub(data, known, workspace)))
    calls = [call.replace(tools=[_tool(tool, commands, workspace) for tool in call.tools]) for call in trace.calls]
    trace = trace.replace(calls=calls)
    texts: dict[str, str] = {}
    _rewrite(trace, lambda text: texts.setdefault(text, text))
    clean = _in_one_pass(texts, lambda data: _scrub(data, known, workspace))
    clean.update((path, path) for path in trace.task.fix.files)
    sanitized: Trace = _rewrite(trace, clean.__getitem__)
    return sanitized


def _in_one_pass(texts: Iterable[str], change: Callable[[bytes], bytes]) -> dict[str, str]:
    """Far cheaper than a pass over each. `change` gets them with NUL in between, and must not match across one."""
    distinct = [*dict.fromkeys(texts), ""]
    joined = "\0".join(text.replace("\0", " ") for text in distinct).encode(errors="backslashreplace")
    return dict(zip(distinct, change(joined).decode(errors="replace").split("\0"), strict=True))


_SECRET, _FOLDER, _NAME, _PROMPT = "a key or token", "a host path", "a user or host name", "part of the system prompt"


def _known_values(trace: Trace, secrets: Sequence[str], prompts: Iterable[str], workspace: str) -> dict[bytes, str]:
    tier = trace.tier
    published = f"{tier.name} {tier.adapter} {tier.cli} {tier.company} {posixpath.basename(tier.model or '')}"
    folders = private.host_folders() | ({os.fsencode(workspace)} if trace.sandbox.kind == "host" else set())
    sentences = {part.strip() for prompt in prompts for part in re.split(r"\n|(?<=[.!?]) ", prompt)}
    values = private.secret_values(secrets)
    # Wherever a long secret is cut in two, one half stays whole.
    halves = {
        half
        for v in values
        if len(v) >= 40 and not re.search(rb"[ :]", v)
        for half in (v[: len(v) // 2], v[len(v) // 2 :])
    }
    return {
        **{text.encode(errors="replace"): _PROMPT for text in sentences if len(text) >= 40 and text.count(" ") >= 5},
        **{name: _NAME for name in private.host_names() if name not in os.fsencode(published)},
        **dict.fromkeys((folder for folder in folders if folder.count(b"/") > 1), _FOLDER),
        **dict.fromkeys(values | halves, _SECRET),
    }


def _pattern(value: bytes, kind: str) -> bytes:
    """A name or a folder counts only as a whole word."""
    text = re.escape(value)
    return rb"%s(?<![A-Za-z0-9]%s)(?![A-Za-z0-9])" % (text, text) if kind in (_NAME, _FOLDER) else text


def _holds(data: bytes, value: bytes, kind: str) -> bool:
    return value in data and (kind not in (_NAME, _FOLDER) or bool(re.search(_pattern(value, kind), data)))


def _forms(value: bytes, kind: str) -> set[bytes]:
    return {value} if kind == _PROMPT else private.spellings(value)


def _squeezed(data: bytes) -> bytes:
    """Without what wraps, quotes or separates the pieces of a value."""
    return data.replace(b"\\x", b"").translate(None, b" \t\r\n\"'\\,+")


def _leaks(patch: bytes, new_files: Mapping[str, bytes], known: Mapping[bytes, str]) -> Iterator[tuple[bytes, str]]:
    """What the changes hold that looks private. The files are read too, as a patch compresses binary ones."""
    data = b"\n".join([patch, *new_files.values()]).replace(b"\0", b"")  # which also reads UTF-16
    decoded = b"\n".join(meaning for _, _, meaning in private.encoded_texts(data))
    data += b"\n" + decoded
    squeezed = _squeezed(data)
    for value, kind in known.items():
        if kind == _NAME and len(value) < 8 and value.isalpha():
            continue  # as likely to be a word, or a person in a test
        if _holds(data, value, kind) or any(_squeezed(f) in squeezed for f in _hidden_forms(value, kind)):
            yield value, kind
    for shape in private.KEY_SHAPES:
        yield from ((key, _SECRET) for key in set(re.findall(shape, data)) if not re.search(_MADE_UP, key))
    # Tests are full of invented addresses. Those that the user's own settings hold are among the known values.
    source = b"\n".join([*(content for path, content in new_files.items() if not is_test(path)), decoded])
    for address in {source[start:end] for start, end in _addresses(source)}:
        if not re.search(_MADE_UP_MAIL, address):
            yield address, "an e-mail address"


def _hidden_forms(value: bytes, kind: str) -> set[bytes]:
    forms = _forms(value, kind) - (set() if kind == _SECRET else {value})
    return {form for form in forms if len(_squeezed(form)) >= 8}


def _addresses(data: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    for domain in re.finditer(private.MAIL_DOMAIN, data):
        before = data[max(end, domain.start() - 64) : domain.start()]
        if mailbox := re.match(rb"[\w.%+-]*[A-Za-z0-9]", before[::-1]):
            end = domain.end()
            yield domain.start() - mailbox.end(), end


def _without(data: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    edges = [0, *(edge for span in spans for edge in span), len(data)]
    return REDACTED.join(data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _scrub(data: bytes, known: Mapping[bytes, str], workspace: str) -> bytes:
    data = _without(data, (span[:2] for span in private.encoded_texts(data)))
    root = os.fsencode(workspace.rstrip("/"))
    if root and root in data:
        text = re.escape(root)
        data = re.sub(rb"%s(?<![\w./-]%s)(?![\w.-])" % (text, text), b".", data)
    for value in sorted(known, key=len, reverse=True):
        kind = known[value]
        for form in _forms(value, kind):
            if form in data and b"\0" not in form:
                data = re.sub(_pattern(form, kind if form == value else _SECRET), REDACTED, data)
    for shape in private.KEY_SHAPES:
        data = re.sub(shape, REDACTED, data)
    for shape in _CREDENTIALS:
        data = re.sub(shape, rb"\1" + REDACTED, data)
    data = _without(data, _addresses(data))
    data = re.sub(rb"/(?<![\w.-]/)(?:home|Users)/[\w.-]+", b"~", data)
    squeezed = _squeezed(data)
    split_up = [
        form for value, kind in known.items() for form in map(_squeezed, _hidden_forms(value, kind)) if form in squeezed
    ]
    if split_up:
        pairs = zip(data.split(b"\0"), squeezed.split(b"\0"), strict=True)
        data = b"\0".join(REDACTED if any(form in bare for form in split_up) else text for text, bare in pairs)
    return data


def _without_prose(commands: bytes) -> bytes:
    """Models think aloud, and repeat what they were told, in comments and in what they print."""
    commands = re.sub(_COMMENT, b"# " + REDACTED, commands)
    words = commands.translate(_WORDS).replace(b"w'w", b"www")
    runs = (run.span() for run in re.finditer(rb" w+ w+ w+ w+ w+ w+(?: w+)*", words))
    prose = []
    for start, end in runs:
        if _ENGLISH.search(commands, start, end):
            before = words[max(start - 80, 0) : start]
            prose.append((start - len(before) + len(before.rstrip(b"w")), end))  # with its first word
    return _without(commands, prose)


def _tool(tool: ToolCall, commands: Mapping[str, str], workspace: str) -> ToolCall:
    root = workspace.rstrip("/") + "/"

    def relative(path: str) -> str:
        full = posixpath.normpath(posixpath.join(root, path)) + "/"
        return full[len(root) : -1] or "." if full.startswith(root) and not path.startswith("~") else OUTSIDE

    paths, reads = list(map(relative, tool.paths)), list(map(relative, tool.reads))
    return tool.replace(command=tool.command and commands[tool.command], paths=paths, reads=reads)


def _rewrite(value: Any, change: Callable[[str], str]) -> Any:
    """`value` with `change` applied to every string in it."""
    kind = type(value)
    if kind is str:
        return change(value)
    if kind is list:
        return [_rewrite(item, change) for item in value]
    if kind is dict:
        return {change(key): _rewrite(item, change) for key, item in value.items()}
    if not hasattr(kind, "model_copy"):
        return value
    record: Record = value
    changed = {}
    for name in _scrubbed_fields(type(record)):
        if (old := getattr(record, name)) and (new := _rewrite(old, change)) != old:
            changed[name] = new
    return record.replace(**changed) if changed else record


@functools.cache
def _scrubbed_fields(kind: type[Record]) -> list[str]:
    free = [name for name, field in kind.model_fields.items() if "Literal[" not in str(field.annotation)]
    return [name for name in free if name not in _PUBLIC.get(kind.__name__, ())]
