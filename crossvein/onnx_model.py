"""ONNX inference on one CPU thread, without telemetry."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import exported_models
from crossvein.errors import InputError

if TYPE_CHECKING:
    from crossvein.arrays import Array

BUNDLED_MODEL_DIRECTORY = Path(exported_models.__file__).parent


class OnnxModel:
    """A model with one input. Calling it with a batch returns the list of its outputs."""

    def __init__(self, path: Path) -> None:
        """Raises `InputError` if `path` is not a loadable ONNX model."""
        # Telemetry is fully disabled only if this variable is set before the import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                str(path), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's exceptions have no narrower base class.
            raise InputError(f"{path}: not a usable ONNX model: {error}") from None
        self._path, self._inputs = path, self._session.get_inputs()
        # Exporters fix the batch size at 1 by default.
        self._has_single_batch = bool(self._inputs) and self._inputs[0].shape[:1] == [1]

    @property
    def input_shape(self) -> list[int | str]:
        """The input's shape without its batch axis. A dynamic axis is given by its name."""
        return list(self._inputs[0].shape[1:])

    def check_input_shape(self, *expected_sizes: int | None) -> list[int]:
        """Return the input's shape without its batch axis.

        Raises `InputError` unless each size is fixed and equals its expected size; None accepts any.
        """
        has_float_input = len(self._inputs) == 1 and self._inputs[0].type == "tensor(float)"
        shape = self.input_shape if has_float_input else []
        if len(shape) != len(expected_sizes) or not all(
            isinstance(size, int) and expected in (None, size)
            for size, expected in zip(shape, expected_sizes, strict=True)
        ):
            sizes = ", ".join(str(size or "fixed") for size in expected_sizes)
            raise InputError(f"{self._path}: the model needs one float32 input of shape (batch, {sizes})")
        return [int(size) for size in shape]

    def __call__(self, batch: Array) -> list[Array]:
        if len(batch) > 1 and self._has_single_batch:
            import numpy as np

            results = [self(item[None]) for item in batch]
            return [np.concatenate(outputs) for outputs in zip(*results, strict=True)]
        return list(self._session.run(None, {self._inputs[0].name: batch}))


@cache
def load_bundled_model(name: str) -> OnnxModel:
    """Load `exported_models/NAME.onnx`, once per process."""
    return OnnxModel(BUNDLED_MODEL_DIRECTORY / f"{name}.onnx")
