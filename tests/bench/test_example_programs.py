"""The programs of examples/, run on small data as a user runs them."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def needs(module):
    absent = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(absent, reason=f"{module} is not installed")


def run(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@needs("safetensors")
def test_the_convolution_weights_of_a_checkpoint_are_converted_whatever_their_dtype(tmp_path):
    from safetensors.numpy import save_file

    values = np.random.default_rng(0).normal(size=(16, 5, 3, 2)) * 20
    dtypes = np.float64, np.float32, np.float16, ml_dtypes.bfloat16, np.int8
    tensors = {f"conv{i}.weight": values.astype(dtype) for i, dtype in enumerate(dtypes)}
    tensors |= {"fc.weight": values[0, 0], "position": values}
    save_file(tensors, tmp_path / "model.safetensors")
    result = run("oihw_to_hwio.py", tmp_path / "model.safetensors")
    assert result.returncode == 0, result.stderr
    assert "Converted 5 weights" in result.stdout
    assert result.stdout.count(" ms, NumPy ") == 2


@needs("safetensors")
def test_the_matrices_of_a_checkpoint_go_to_float8_and_back(tmp_path):
    from safetensors.numpy import save_file

    rng = np.random.default_rng(0)
    tensors = {f"w{n}": rng.standard_normal((n, 300), np.float32) for n in (1, 128, 257)}
    save_file(tensors | {"zero": np.zeros((2, 2), np.float32)}, tmp_path / "model.safetensors")
    result = run("quantise_checkpoint.py", tmp_path / "model.safetensors")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("4 matrices") and result.stdout.count("the same bits") == 2


@needs("torchvision")
def test_jpeg_files_give_a_resnet_its_usual_input(tmp_path):
    import torchvision
    from PIL import Image
    from safetensors.torch import save_file

    save_file(torchvision.models.resnet50().state_dict(), tmp_path / "model.safetensors")
    rng = np.random.default_rng(0)
    for name, shape in ("wide", (300, 451, 3)), ("tall", (333, 100, 3)), ("grey", (64, 64)):
        Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(
            tmp_path / f"{name}.jpg"
        )
    result = run("normalise_images.py", tmp_path / "model.safetensors", *tmp_path.glob("*.jpg"))
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("3 images")


@needs("safetensors")
@pytest.mark.parametrize("example", ["oihw_to_hwio.py", "quantise_checkpoint.py"])
def test_a_file_that_is_no_checkpoint_is_refused(example):
    result = run(example, __file__)
    assert result.returncode == 1
    assert result.stderr.startswith("cannot read")


@needs("torch")
def test_the_bfloat16_copy_follows_a_training_model():
    result = run("bfloat16_shadow.py", "--width", "4", "--steps", "2")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("the copy equals PyTorch's conversion") == 2
    assert "torch.bfloat16 logits" in result.stdout
