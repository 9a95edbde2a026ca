"""The options of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingJob:
    """None selects the network's default."""

    network: str
    """`outline`, or the name of the matcher whose model is trained."""
    step_count: int | None = None
    finger_count: int | None = None
    """The number of fingers to simulate."""
    backbone: str | None = None
    initial_weights: str | None = None
    """An ONNX export, a safetensors file, a model name on Hugging Face, or `none`."""
