"""The `schemas` command."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel
from typer import Option

from agent.messages.decision import Decision
from agent.messages.door import DoorEvent
from agent.messages.requests import Request, Response
from agent.messages.state import State

_MODELS: dict[str, type[BaseModel]] = {
    "decision": Decision,
    "state": State,
    "door": DoorEvent,
    "request": Request,
    "response": Response,
}


def write_schemas(output_directory: Annotated[Path, Option("--out", metavar="DIR")]) -> None:
    """Write the JSON Schema of each MQTT payload."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, model in _MODELS.items():
        schema = model.model_json_schema(mode="validation" if model is Request else "serialization")
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
        (output_directory / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
