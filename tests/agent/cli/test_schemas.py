import json

from agent.cli.schemas import write_schemas
from tests.support.environment import ROOT


def read_schemas(directory):
    return {path.name: json.loads(path.read_text()) for path in directory.iterdir()}


def test_the_schemas_in_the_docs_are_those_of_the_models(tmp_path):
    write_schemas(tmp_path / "schemas")
    assert read_schemas(tmp_path / "schemas") == read_schemas(ROOT / "docs/schemas")
