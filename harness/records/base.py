"""What all records share: strict validation, and errors that name the file and the key."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from harness.records.errors import InputError, suggestion

MAX_TOML_BYTES = 16 << 20

# Names become folder names, so they can hold no separator.
_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"
Name = Annotated[str, Field(pattern=_NAME)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Amount = Annotated[float, Field(ge=0, le=1e18)]
T = TypeVar("T")
# Stops at the first wrong item: the errors of a long list of junk would fill the memory.
Many = Annotated[list[T], Field(fail_fast=True)]


class Record(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,  # a command pays only for the formats it reads
        json_schema_serialization_defaults_required=True,
    )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


R = TypeVar("R", bound=Record)


def load_toml(kind: type[R], path: Path) -> R:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES >> 20} MB.")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from error
    return validated(kind, data, str(path))


def validated(kind: type[R], data: object, origin: str) -> R:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise invalid(kind, error, origin) from error


def invalid(kind: type[Record], error: ValidationError, origin: str) -> InputError:
    problems = [_describe(kind, problem) for problem in error.errors(include_url=False)[:10]]
    return InputError(f"{origin}: " + "\n  ".join(problems))


def _describe(kind: type[Record], problem: ErrorDetails) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden" and isinstance(problem["input"], dict) and key.split(".")[-1][:1].isdigit():
        return f'unknown table {key!r}. A name with a dot needs quotes, as in [prices."gpt-5.5"].'
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key!r}. {suggestion(str(problem['loc'][-1]), _keys(kind))}"
    if problem["type"] == "string_pattern_mismatch" and problem.get("ctx") == {"pattern": _NAME}:
        return f"{key}: a name is a letter or a digit, then up to 127 of those or of '.', '_' and '-'."
    if problem["type"] == "missing":
        return f"the key {key!r} is missing."
    if problem["type"] == "literal_error" and key == "format" and isinstance(problem["input"], int):
        return f"format {problem['input']!r:.20} is unknown to this release. Upgrade joule-harness."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."


def _keys(kind: type[Record]) -> set[str]:
    schema = kind.model_json_schema()
    return {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())}
