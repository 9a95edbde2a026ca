"""Renders `report.html`: a single file without scripts or external resources."""

import base64
import io
from collections.abc import Iterable, Sequence
from importlib.resources import files
from importlib.util import find_spec
from string.templatelib import Template

import numpy as np

from crossvein.errors import format_extra_hint
from crossvein.explanation import draw_explanation
from harness.evaluation import poses
from harness.evaluation.result import Evaluation
from harness.evaluation.scoring import Scores
from harness.report import tables
from harness.report.markup import render_html

_WORST_PAIR_COUNT = 3
_MAX_EXPANDED_ROWS = 12
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_report(evaluation: Evaluation, embed_images: bool = True) -> str:
    """Return the report's HTML. Charts need matplotlib; finger images need `embed_images`."""
    name, summary = evaluation.dataset.root.resolve().name, evaluation.summary
    stylesheet = Template((files("harness.report") / "report.css").read_text(encoding="utf-8"))
    overview, device_pairs = (
        tables.build_overview_table(evaluation),
        tables.build_device_pair_table(evaluation),
    )
    self_pair_notice = t"""Excluded: {evaluation.excluded_self_pair_count:,} pairs of an image with itself or
its copy."""
    simulated_notice = t"""<p class="simulated"><b>Simulated images.</b>
These metrics are not those of real fingers or scanners.</p>"""
    return render_html(t"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<title>{name}: crossvein evaluation</title>
<style>{stylesheet}</style>
<h1>{name}</h1>
<p>Protocol <b>{summary["protocol"]}</b>: {summary["images"]:,} images, {summary["pairs"]:,} pairs.
{self_pair_notice if evaluation.excluded_self_pair_count else ""}</p>
{simulated_notice if summary["simulated"] else ""}
<h2>{overview.caption}</h2>
{_render_table(overview.header, overview.rows)}
<p class="note">FMR1000 is the lowest FNMR at an FMR of at most 0.1 %. Brackets give 95 % intervals, by
bootstrap over subjects. Counts are at the default threshold. A pair with an unusable image is a non-match in
every rate.</p>
<h2>{device_pairs.caption}</h2>
{_render_collapsible_table(device_pairs)}
{_render_det_section(evaluation)}
{_render_pose_section(evaluation)}
{_render_mislabel_section(evaluation)}
{[_render_run_section(evaluation, run, embed_images) for run in evaluation.runs]}
<h2>Unusable images</h2>
{[_render_unusable_images(run) for run in evaluation.runs]}
</html>
""")


def _render_det_section(evaluation: Evaluation) -> Template:
    if not find_spec("matplotlib"):
        hint = format_extra_hint("harness")
        return t'<p class="note">Charts need the <code>harness</code> extra: {hint}.</p>'
    from harness.report.plots import plot_det_curves

    if not (chart := plot_det_curves(evaluation)):
        return t""
    return t"<h2>Detection error trade-off</h2><figure>{_render_image(chart, 'png', 'DET curves')}</figure>"


def _render_pose_section(evaluation: Evaluation) -> Template:
    if not evaluation.poses:
        return t""
    sections = [
        t"<h2>{table.caption}</h2>{_render_table(table.header, table.rows)}"
        for table in (tables.build_roll_table(evaluation), tables.build_overlap_table(evaluation))
    ]
    return t"""{sections}<p class="note">Roll and overlap come from the alignment of <code>elastic</code>, for
every matcher. A pair that it scores below {poses.MIN_ALIGNMENT_SCORE} has no reliable alignment. Errors are
at the default threshold or, for uncalibrated scores, at an FMR of {100 * poses.UNCALIBRATED_FMR:g} %. Above
{poses.MAX_MATED_PAIRS:,} mated pairs or {poses.MAX_FALSE_MATCHES:,} false matches, a random sample of that
size is counted.</p>"""


def _render_mislabel_section(evaluation: Evaluation) -> Template:
    table = tables.build_mislabel_table(evaluation)
    if not table.rows:
        return t"<h2>{table.caption}</h2><p>No image matches another finger and not its own.</p>"
    return t"""<h2>{table.caption}</h2>{_render_collapsible_table(table)}
<p class="note">Each of these images matches another finger and not its own. The rates above use the labels as
given.</p>"""


def _render_run_section(evaluation: Evaluation, run: Scores, embed_images: bool) -> Template:
    parts = [t"<h2>{run.name}</h2>\n"]
    if run.name.startswith("dfvr"):
        parts.append(t"""<p class="note">A reconstruction of DFVR, not its authors' code.</p>""")
    if find_spec("matplotlib"):
        from harness.report.plots import plot_eer_matrix, plot_histograms

        for plot, description in ((plot_eer_matrix, "EER"), (plot_histograms, "Scores")):
            if chart := plot(evaluation, run):
                parts.append(
                    t"<figure>{_render_image(chart, 'png', f'{description} by device pair')}</figure>"
                )
    has_biometrics = embed_images and run.matcher is not None and not evaluation.dataset.simulated
    title = "The worst pairs" + " (these images are biometric data)" * has_biometrics
    figures = t'<div class="pairs">{_render_worst_pairs(evaluation, run, embed_images)}</div>'
    return t"{parts}{_render_details(title, figures, len(evaluation.runs) == 1)}"


def _render_worst_pairs(evaluation: Evaluation, run: Scores, embed_images: bool) -> list[Template]:
    """Return a figure for each of the lowest-scoring mated and highest-scoring non-mated pairs."""
    dataset, pairs, figures = evaluation.dataset, evaluation.pairs, []
    for kind, mask, sign in (("Mated", evaluation.mated, 1), ("Non-mated", ~evaluation.mated, -1)):
        rows = np.flatnonzero(mask & np.isfinite(run.score))
        for row in rows[np.argsort(sign * run.score[rows])[:_WORST_PAIR_COUNT]]:
            reference, probe = dataset.samples[pairs.reference[row]], dataset.samples[pairs.probe[row]]
            image = t""
            if embed_images and run.matcher:
                buffer, fingers = io.BytesIO(), (dataset.load_finger(reference), dataset.load_finger(probe))
                draw_explanation(*fingers, run.matcher).save(buffer, "JPEG", quality=70)
                image = _render_image(buffer.getvalue(), "jpeg", "Explanation")
            caption = f"{kind}, score {run.score[row]:.3g}: {reference.name} and {probe.name}"
            figures.append(t"<figure>{image}<figcaption>{caption}</figcaption></figure>\n")
    return figures


def _render_unusable_images(run: Scores) -> Template:
    if not run.unusable_images:
        return t"<p>{run.name}: none.</p>\n"
    table = _render_table(["Image", "Reason"], run.unusable_images.items())
    return _render_details(f"{run.name}: {len(run.unusable_images)}", table, False)


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Template:
    header_cells = [t"<th>{title}</th>" for title in header]
    body = [t"<tr>{[t'<td>{cell}</td>' for cell in row]}</tr>\n" for row in rows]
    return t'<div class="wide"><table>\n<tr>{header_cells}</tr>\n{body}</table></div>\n'


def _render_collapsible_table(table: tables.Table) -> Template:
    title = "1 row" if len(table.rows) == 1 else f"{len(table.rows):,} rows"
    return _render_details(
        title, _render_table(table.header, table.rows), len(table.rows) <= _MAX_EXPANDED_ROWS
    )


def _render_details(title: str, content: Template, is_expanded: bool) -> Template:
    return t"<details{' open' * is_expanded}><summary>{title}</summary>{content}</details>\n"


def _render_image(data: bytes, image_format: str, description: str) -> Template:
    return (
        t'<img alt="{description}" src="data:image/{image_format};base64,{base64.b64encode(data).decode()}">'
    )
