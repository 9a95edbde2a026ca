"""Renders template strings as HTML, escaping every interpolated value."""

import html
from string.templatelib import Interpolation, Template


def render_html(template: Template) -> str:
    """Return `template` as text. An interpolated template, or a list of them, is markup; all else is text."""
    return "".join(
        _render_value(part.value, part.format_spec) if isinstance(part, Interpolation) else part
        for part in template
    )


def _render_value(value: object, format_spec: str) -> str:
    if isinstance(value, Template):
        return render_html(value)
    if isinstance(value, list):
        return "".join(_render_value(item, format_spec) for item in value)
    return html.escape(format(value, format_spec))
