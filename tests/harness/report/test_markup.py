from harness.report.markup import render_html


def test_values_are_escaped_and_templates_are_not():
    text = '<a href="x">&'
    assert render_html(t"<p>{[t'<b>{text}</b>', text]}{1234:,}</p>") == (
        "<p><b>&lt;a href=&quot;x&quot;&gt;&amp;</b>&lt;a href=&quot;x&quot;&gt;&amp;1,234</p>"
    )
