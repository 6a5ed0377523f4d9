"""Feeds JPEG files through a DataLoader into a ResNet-50, with one call for each batch's input.

The workers only decode and resize. One call then crops, turns pixels into planes, normalises and
stacks. Needs `pip install torchvision safetensors`, and the weights of timm/resnet50.a1_in1k.

    python examples/normalise_images.py model.safetensors photos/*.jpg
"""

import argparse
import sys
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import torchvision
from numpy.typing import NDArray
from PIL import Image
from torchvision import transforms

import restride as rs

SIDE = 224
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SCALE, SHIFT = (1 / (255 * STD))[:, None, None], (-MEAN / STD)[:, None, None]

RESIZE = transforms.Resize(256)
USUAL = transforms.Compose(
    [transforms.CenterCrop(SIDE), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)


class Photos(torch.utils.data.Dataset):
    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        with Image.open(self.files[index]) as image:
            return np.asarray(RESIZE(image.convert("RGB")))


def centre(pixels: NDArray[Any]) -> NDArray[Any]:
    top, left = (round((extent - SIDE) / 2) for extent in pixels.shape[:2])
    return pixels[top : top + SIDE, left : left + SIDE]


def normalised(images: list[NDArray[np.uint8]]) -> torch.Tensor:
    batch = torch.empty(len(images), 3, SIDE, SIDE)
    rs.batched_permute(map(centre, images), (2, 0, 1), out=batch, scale=SCALE, shift=SHIFT)
    return batch


def as_usual(images: list[Image.Image]) -> torch.Tensor:
    return torch.stack([USUAL(image) for image in images])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path, help="a ResNet-50's .safetensors file")
    parser.add_argument("files", type=Path, nargs="+", help="JPEG files")
    arguments = parser.parse_args()
    model = torchvision.models.resnet50().eval()
    model.load_state_dict(safetensors.torch.load_file(arguments.checkpoint))

    # The bytes that leave a worker are a quarter of the floats that usually do.
    photos = Photos(arguments.files)
    loader = torch.utils.data.DataLoader(photos, batch_size=64, num_workers=1, collate_fn=list)
    largest, classes, seconds = 0.0, [], np.zeros(2)
    for images in loader:
        opened = [Image.fromarray(pixels) for pixels in images]
        calls = partial(normalised, images), partial(as_usual, opened)
        ours, usual = (call() for call in calls)
        largest = max(largest, float((ours - usual).abs().max()))
        with torch.no_grad():
            classes += zip(
                *(model(batch).argmax(1).tolist() for batch in (ours, usual)), strict=True
            )
        seconds += np.min([[timeit.timeit(call, number=1) for call in calls] for _ in range(7)], 0)

    if largest > 1e-6 or any(ours != usual for ours, usual in classes):
        sys.exit(f"the inputs differ from the usual ones, by up to {largest:.1e}")
    print(f"{len(classes)} images. The input differs from torchvision's by {largest:.1e} at most.")
    print(
        f"Both give the same classes, the first of which are {[ours for ours, _ in classes[:8]]}."
    )
    fast, slow = seconds * 1e3
    print(f"Best of 7: restride {fast:.2f} ms, torchvision {slow:.2f} ms ({slow / fast:.1f}x)")


if __name__ == "__main__":
    main()
