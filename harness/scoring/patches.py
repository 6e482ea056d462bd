"""What a git patch touches, read without git."""

import codecs
import hashlib
import io
import os
import re
from collections.abc import Iterator

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from harness.records.errors import InputError
from harness.records.trace import MergedFix

_FILE_START = re.compile(rb"^diff --git ", re.MULTILINE)
_MODES = re.compile(rb"(?:(?:(?:old|new|new file|deleted file) mode \d+|index [\w. ]+)\n)*")
_BINARY = re.compile(rb"(?:GIT binary patch\n(?:(?:literal|delta) \d+\n(?:[!-~]+\n)*+\n)+)?")


def public_path(path: str | bytes) -> str:
    """A path as traces hold it: bytes that are not UTF-8 become escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def file_sections(patch: bytes) -> Iterator[tuple[str, bytes]]:
    """Each file's path and what follows its first line. The patch must be made with --no-renames."""
    before, *sections = _FILE_START.split(patch)
    if before:
        raise InputError("the diff does not start with `diff --git`")
    for section in sections:
        header, _, body = section.partition(b"\n")
        # Both halves name the same path, which settles where a path with spaces ends.
        old, new = header[: len(header) // 2], header[len(header) // 2 + 1 :]
        if old.replace(b"a/", b"b/", 1) != new or not old.startswith((b"a/", b'"a/')):
            raise InputError(f"the diff has a header that the harness does not write: {header[:80]!r}")
        if not _stays_in_file(body, old, new):
            raise InputError(f"the diff could change more than its header names: {header[:80]!r}")
        try:
            path = codecs.escape_decode(old[1:-1])[0] if old.startswith(b'"') else old
        except ValueError as error:
            raise InputError(f"the diff has a badly quoted path: {header[:80]!r}") from error
        yield public_path(path[2:]), body


def touched_lines(patch: bytes) -> dict[str, list[int]]:
    """Per file, the pre-fix lines that are removed or replaced, and those that an insertion follows."""
    touched: dict[str, set[int]] = {}
    for path, body in file_sections(patch):
        start = body.find(b"\n@@ ")
        # A binary, empty or mode-only change has no hunk and counts as one place.
        touched.setdefault(path, set()).update(_hunk_lines(path, body[start + 1 :]) if start >= 0 else {0})
    return {path: sorted(touched[path]) for path in sorted(touched)}


def describe_fix(patch: bytes) -> MergedFix:
    lines = touched_lines(patch)
    return MergedFix(sha256=hashlib.sha256(patch).hexdigest(), files=list(lines), lines=lines)


def _stays_in_file(body: bytes, old: bytes, new: bytes) -> bool:
    content = _MODES.sub(b"", body, count=1)
    if not content.startswith(b"--- "):
        return bool(_BINARY.fullmatch(content))
    source, target, hunks = (*content.split(b"\n", 2), b"", b"")[:3]
    return (
        source.rstrip(b"\t") in (b"--- " + old, b"--- /dev/null")
        and target.rstrip(b"\t") in (b"+++ " + new, b"+++ /dev/null")
        and hunks.startswith(b"@@ ")
    )


def _hunk_lines(path: str, hunks: bytes) -> set[int]:
    try:
        # unidiff misreads awkward paths and encodings, so it sees hunks only, a character for each byte.
        (file,) = PatchSet(io.StringIO("--- a/f\n+++ b/f\n" + hunks.decode("latin-1"), newline="\n"))
    except (UnidiffParseError, ValueError) as error:
        raise InputError(f"the diff of {path} is malformed") from error
    lines = set()
    for hunk in file:
        last = hunk.source_start - 1 if hunk.source_length else hunk.source_start
        for line in hunk:
            last = line.source_line_no or last
            if line.is_added or line.is_removed:
                lines.add(last)
    return lines
