"""What must not be published: values known to be private, and the shapes of those that are not known."""

import base64
import codecs
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_from_bytes

from harness.system.folders import cache_dir, state_dir

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW|PASS$|CREDENTIAL|AUTH(?!OR_(NAME|DATE))|COOKIE|EMAIL|DSN", re.I)
_SHARED_FOLDER = re.compile(r"/[^/]*$|/(usr|opt/(venv|conda)|var/(tmp|lib)$)")
_COMMON_NAMES = re.compile(
    r"root|admin\w*|users?\d?|ubuntu|debian|fedora|centos|linux|ec2-user|azureuser|runner|docker|podman|jenkins|build\w*"
    r"|test\w*|agent|node|python|guest|nobody|vagrant|vscode|codespace|jovyan|dev\w*|deploy|local(host)?|host|server"
    r"|desktop|laptop|work\w*|sandbox|harness|bench\w*|default|main|master|home|data|code|service|container|app|git|ci",
    re.I,
)
_COMMON_FOLDERS = re.compile(rf"{_COMMON_NAMES.pattern}|tmp|opt|srv|mnt|var|src|lib|projects?|repo|demo|foo", re.I)

# Each starts with a literal, which `re` finds many times faster than one of several.
KEY_SHAPES = (
    rb"sk-(?<![A-Za-z0-9]sk-)(?:(?:ant|proj|or|svcacct|admin)-[\w-]{16,}|[A-Za-z0-9]{20,})",
    rb"k_live_\w{16,}",
    rb"gh[pousr]_[A-Za-z0-9]{30,}",
    rb"github_pat_\w{30,}",
    rb"glpat-[\w-]{20,}",
    rb"A(?<![A-Za-z0-9+/]A)(?:Iza[\w-]{35}|[KS]IA[A-Z0-9]{16}\b)",
    rb"ya29\.[\w.-]{30,}",
    rb"xox[abeprs]-[\w-]{20,}",
    rb"_(?:(?<=\bhf_)|(?<=\bnpm_)|(?<=\bgsk_))[A-Za-z0-9]{34,}",
    rb"xai-[A-Za-z0-9]{40,}",
    rb"pypi-AgE[\w-]{40,}",
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\\n|[\w\s+/=:,]){40,}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
)
# By a list of endings, since `icon@2x.png` and `x@self.weights` are no addresses.
MAIL_DOMAIN = (
    rb"@(?!self\.)(?:[A-Za-z0-9-]{1,63}\.){1,8}(?i:com|org|net|edu|gov|info|biz|dev|app|xyz|tech|cloud|example|test"
    rb"|invalid|internal|corp|ai|io|co|me|us|uk|eu|de|fr|nl|be|ch|at|it|es|pt|pl|cz|se|no|dk|fi|ie|ru|ua|tr|il|in|cn|jp"
    rb"|kr|tw|hk|sg|au|nz|ca|br|mx|ar|za)(?![\w(-])"
)


def secret_values(handled: Iterable[str]) -> set[bytes]:
    """What the harness handled, the parts of login files, and what looks secret in the environment."""
    values = set()
    for secret in handled:
        values.add(secret.strip())
        if re.search(r'[\n"]', secret):
            parts = re.findall(r"[\w.+/~@-]{8,}=*", secret)
            values.update(part for part in parts if re.search(r"\w@\w", part) or _is_random(part))
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and not re.match(r"[/~]|https?://[^@?]*$", value):
            values.add(value.strip())
        values.update(re.findall(r"://[^/:@\s]*:([^/@\s]+)@", value))
    # A stand-in such as `not-needed` or `password123` protects nothing, and honest code may hold it.
    return {os.fsencode(value) for value in values if len(value) >= 8 and not _is_stand_in(value)}


def _is_random(text: str) -> bool:
    return len(text) >= 16 and not text.startswith("/") and bool(re.search(r"\d.*[A-Za-z].*\d|[A-Z].*\d", text[:200]))


def _is_stand_in(value: str) -> bool:
    return len(value) < 16 and bool(re.fullmatch(r"[a-z_.-]*(1|12|123\d*)?|[A-Z_-]+|\d\d?0+", value))


def host_folders() -> set[bytes]:
    """This host's own folders, but none that any machine might have."""
    folders = {Path.home(), Path.cwd(), Path(sys.prefix), Path(__file__).parents[2], state_dir(), cache_dir()}
    if home := os.environ.get("HARNESS_HOME"):
        folders.add(Path(home).expanduser().absolute())
    return {
        os.fsencode(path)
        for folder in folders
        for path in (str(folder), os.path.realpath(folder))
        if not _SHARED_FOLDER.match(path) and not all(map(_COMMON_FOLDERS.fullmatch, path.split("/")[1:]))
    }


def host_names() -> set[bytes]:
    """The user's and the machine's names, unless they are ones that many share."""
    import pwd

    host = os.uname().nodename
    names = {host, host.partition(".")[0], *(os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER"))}
    with suppress(KeyError):
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    return {os.fsencode(name) for name in names if len(name) >= 4 and not _COMMON_NAMES.fullmatch(name)}


def spellings(value: bytes) -> set[bytes]:
    """`value` as it reads after the usual encodings, wherever it starts in what was encoded."""
    text = os.fsdecode(value)
    forms = {value, quote_from_bytes(value, safe="").encode(), json.dumps(text)[1:-1].encode()}
    if len(value) >= 8:
        forms |= {value[::-1], os.fsencode(codecs.encode(text, "rot13")), value.hex().encode()}
        forms |= {value.hex().upper().encode(), base64.b32encode(value)[: len(value) * 8 // 5]}
        for shift in range(3):
            # The characters at either end also depend on what stands beside the value.
            core = base64.b64encode(bytes(shift) + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3]
            forms |= {core, core.replace(b"+", b"-").replace(b"/", b"_")}
    return forms


_RUNS = bytes(ord("x") if (chr(byte).isalnum() and byte < 128) or byte in b"+/" else ord(" ") for byte in range(256))


def encoded_texts(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and meaning of each run of hex or base64 that spells text. A hash spells none."""
    for match in re.finditer(rb"xxxxxxxxxxxxxxxxx*", data.translate(_RUNS)):
        run = data[match.start() : match.end()]
        try:
            meaning = bytes.fromhex(run.decode())
        except ValueError:
            meaning = base64.b64decode(run[: len(run) - (len(run) % 4 == 1)] + b"==")
        text = meaning.decode(errors="replace")
        legible = meaning.isascii() or (len(meaning) > 32 and "\ufffd" not in text[:-1])
        if legible and len(set(text)) > 5 and "".join(text.split()).isprintable():
            yield match.start(), match.end(), meaning
