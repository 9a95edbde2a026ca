"""Training and ONNX export of the networks. Requires the `train` extra."""
