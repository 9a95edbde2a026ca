from crossvein.onnx_model import BUNDLED_MODEL_DIRECTORY, OnnxModel
from harness.training.outline import create_setup
from harness.training.outline_data import render_scenes
from harness.training.warm_start import load_onnx_weights


def test_warm_start_reproduces_the_bundled_model():
    setup, path = create_setup(render_scenes(0)), BUNDLED_MODEL_DIRECTORY / "outline.onnx"
    batches = []
    setup.model.register_forward_hook(lambda _, inputs, outputs: batches.append((inputs[0], outputs[0])))
    load_onnx_weights(setup, path)
    images, mask_logits = (tensor.cpu() for tensor in batches[0])
    expected_masks = OnnxModel(path)(images.contiguous().numpy())[0] > 0
    assert (expected_masks == (mask_logits > 0).numpy()).mean() > 0.995
