import html
import sys
from html.parser import HTMLParser

from harness.report.page import render_report


def parse_elements(page):
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(page)
    return elements


def test_report_is_self_contained(evaluation):
    page = render_report(evaluation)
    elements = parse_elements(page)
    urls = [
        value for _, attributes in elements for name, value in attributes.items() if name in ("src", "href")
    ]
    assert [url.partition(",")[0] for url in urls] == ["data:image/png;base64"] * 3
    assert not {tag for tag, _ in elements} & {"script", "link", "iframe", "object"}
    assert not [text for text in ("://", "url(", "@import") if text in page]


def test_report_without_matplotlib_has_the_tables_and_names_the_extra(evaluation, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = render_report(evaluation)
    assert "<img" not in page
    assert "uv tool install --python 3.14 '.[harness]'" in html.unescape(page)
    assert "<td>a&amp;b</td>" in page
    assert "<td>&lt;script&gt;.png</td>" in page
    assert "Simulated images" in page
