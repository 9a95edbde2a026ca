"""A command group that imports only the command being run, to keep start-up fast."""

import gc
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, ClassVar

import typer
from typer.core import TyperCommand, TyperGroup


class LazyGroup(TyperGroup):
    panels: ClassVar[Mapping[str, Mapping[str, tuple[str, str]]]]
    """By help panel and command name: the `module:name` of a function or `Typer`, and its summary."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._targets = {}
        for panel, commands in self.panels.items():
            for name, (target, summary) in commands.items():
                self._targets[name] = target
                self.add_command(TyperCommand(name, help=summary, rich_help_panel=panel))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, remaining_args = super().resolve_command(ctx, args)
        return name, name and self.load_command(name) if command else None, remaining_args

    def load_command(self, name: str) -> Any:
        """Import the command `name`, and return it in place of its placeholder."""
        # Imports create many long-lived objects, which the collector would only scan repeatedly.
        gc.disable()
        try:
            target, parent = resolve_name(self._targets[name]), typer.Typer(add_completion=False)
        finally:
            gc.enable()
        if isinstance(target, typer.Typer):
            parent.add_typer(target, name=name)
        else:
            parent.command(name)(target)
        return typer.main.get_group(parent).commands[name]
