"""The `crossvein-harness` command."""

from agent.cli.console import create_app, run_app
from agent.cli.lazy_group import LazyGroup

_PANELS = {
    "Evaluation": {
        "evaluate": ("harness.cli.evaluate:evaluate_dataset", "Score a data set, and write a report."),
        "reproduce": (
            "harness.cli.evaluate:reproduce_papers",
            "Reproduce both papers' tables in simulation.",
        ),
        "swap": ("harness.cli.evaluate:swap_training_sets", "Test each training set on every device."),
        "bench": ("harness.cli.benchmark:run_benchmarks", "Measure the time and memory of each feature."),
    },
    "Data and models": {
        "simulate": ("harness.cli.generate:simulate_dataset", "Write a simulated data set."),
        "train": ("harness.cli.generate:train_network", "Train a matcher's model, or tune its parameters."),
        "fit-scores": ("harness.cli.generate:fit_scores", "Calibrate a matcher's scores on a data set."),
        "calibrate-elastic": (
            "harness.cli.generate:calibrate_elastic_matcher",
            "Calibrate elastic on simulated pairs.",
        ),
        "calibrate": ("harness.cli.generate:calibrate_scanner", "Estimate a scanner's profile."),
    },
}


class _Commands(LazyGroup):
    panels = _PANELS


app = create_app(
    "Evaluate finger-vein matchers across scanners, and generate data sets and models.", _Commands
)


@app.callback()
def _parse_global_options() -> None:
    """Typer builds a group only for an application with a callback or several commands."""


def main() -> None:
    run_app(app)
