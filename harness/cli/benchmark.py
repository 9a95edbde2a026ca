"""The `bench` command."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from agent.cli.console import print_diagnostic
from agent.cli.options import AsJson
from harness.bench.mosquitto import find_mosquitto
from harness.bench.runner import BENCHMARKS, Result, iter_results
from harness.cli.options import check_choices
from harness.cli.output import print_table
from harness.datasets.loader import load_dataset
from harness.report.tables import Table


def run_benchmarks(
    interfaces: Annotated[
        list[str] | None, Option("--only", metavar="NAME", help=f"One of {', '.join(BENCHMARKS)}.")
    ] = None,
    tenfold: Annotated[
        bool, Option(help="Also at ten times the size, which takes a quarter of an hour.")
    ] = True,
    scales: Annotated[
        list[int] | None, Option("--scale", min=1, max=10, metavar="N", help="Only at N times the size.")
    ] = None,
    dataset_path: Annotated[
        Path | None, Option("--images", metavar="DATASET", help="Also time the library on these images.")
    ] = None,
    cpu_time: Annotated[
        bool, Option("--cpu-time", help="Measure CPU time, for a busy machine. Latencies stay wall time.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the time and memory of each feature through each interface."""
    interfaces, scales = interfaces or list(BENCHMARKS), sorted(set(scales or ([1, 10] if tenfold else [1])))
    check_choices("interface", interfaces, BENCHMARKS)
    if dataset_path:
        load_dataset(dataset_path)
    if "mqtt" in interfaces and not find_mosquitto():
        print_diagnostic("Skipping mqtt: it needs the program mosquitto.")
        interfaces = [name for name in interfaces if name != "mqtt"]
    results = []
    try:
        for result in iter_results(interfaces, scales, dataset_path, cpu_time):
            results.append(result)
            if as_json:
                print(json.dumps(result._asdict()), flush=True)
    finally:
        if results and not as_json:
            title = "CPU time and memory" if cpu_time else "Time and memory"
            print_table(Table(title, *_format_results(results, scales), not dataset_path))


def _format_results(results: Iterable[Result], scales: list[int]) -> tuple[list[str], list[list[str]]]:
    """Return the header, and one row per feature with two cells per scale."""
    rows: dict[tuple[str, str], list[str]] = {}
    for result in results:
        duration = f"{result.ms:,.0f}" if result.ms >= 100 else f"{result.ms:.3g}"
        duration += f" ({result.missed} missed)" if result.missed else ""
        cells = rows.setdefault((result.interface, result.feature), ["", ""] * len(scales))
        column = 2 * scales.index(result.scale)
        cells[column : column + 2] = duration, f"{result.megabytes:,.0f}"
    header = [
        "Interface",
        "Feature",
        *(f"{unit}, {scale}x" for scale in scales for unit in ("ms", "peak MB")),
    ]
    return header, [[*key, *cells] for key, cells in rows.items()]
