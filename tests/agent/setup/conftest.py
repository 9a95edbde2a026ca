import pytest
from typer.testing import CliRunner

from agent.cli import app


@pytest.fixture
def invoke_command():
    """Runs the command line in this process. An `InputError` propagates."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
