"""Validation of TOML files with pydantic. Error messages name the key."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crossvein.errors import InputError

MAX_FILE_BYTES = 1 << 20


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    directory: Path = (info.context or {}).get("directory", Path())
    return directory / path.expanduser()


def _resolve_toml_name(name: str, info: ValidationInfo) -> str:
    return str(_resolve_path(Path(name), info)) if info.context and name.endswith(".toml") else name


# Relative to the file that `read_settings` reads.
ResolvedPath = Annotated[Path, AfterValidator(_resolve_path)]
# A built-in name, or the path of a TOML file that is resolved likewise.
NameOrPath = Annotated[str, AfterValidator(_resolve_toml_name)]


class Settings(BaseModel):
    """An immutable TOML table that rejects unknown keys."""

    # `defer_build` spares each command the validators of the models that it does not use.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                similar = difflib.get_close_matches(key.lower(), cls.model_fields, n=1)
                hint = f"did you mean {similar[0]!r}?" if similar else f"known: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r} ({hint})")
        return table

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_choice_case(cls, value: object, field: ValidationInfo) -> object:
        choices = get_args(cls.model_fields[str(field.field_name)].annotation)
        return value.lower() if isinstance(value, str) and value.lower() in choices else value


def check_settings[S: Settings](
    model: type[S], table: object, source: str, directory: Path | None = None
) -> S:
    """Validate `table` against `model`, resolving relative paths against `directory`.

    Raises `InputError`, whose message starts with `source` and names each invalid key.
    """
    try:
        return model.model_validate(table, context=directory and {"directory": directory})
    except ValidationError as error:
        violations = (
            (".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, "))
            for detail in error.errors()
        )
        text = "; ".join(f"{key}: {message}" if key else message for key, message in violations)
        raise InputError(f"{source}: {text}") from None


def read_settings[S: Settings](model: type[S], path: Path) -> S:
    """Read and validate the TOML file at `path`. Raises `InputError` if it is unreadable or invalid."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}") from None
    return check_settings(model, table, str(path), path.parent)
