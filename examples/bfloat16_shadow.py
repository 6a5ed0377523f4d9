"""Keeps a bfloat16, channels-last copy of a model up to date while the float32 original trains.

One bound plan casts and reorders every parameter in a single pass. Needs PyTorch.

    python examples/bfloat16_shadow.py
"""

import argparse
import copy
import sys
import timeit
from collections.abc import Callable

import torch
from torch import nn

import restride as rs


def shadow_of(model: nn.Module) -> tuple[nn.Module, Callable[[], None]]:
    """A bfloat16, channels-last copy of any model, and the call that brings it up to date."""
    shadow = copy.deepcopy(model).requires_grad_(False)
    shadow.to(dtype=torch.bfloat16, memory_format=torch.channels_last)

    # Detached tensors that share the models' memory: the parameters, and buffers such as averages.
    srcs, dsts = list(model.state_dict().values()), list(shadow.state_dict().values())
    # No axis moves. The destinations' strides say "channels last", and their dtypes "bfloat16".
    perms = [tuple(range(src.ndim)) for src in srcs]
    return shadow, rs.Plan(srcs, perms, out=dsts).bind(srcs, dsts)


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(convolution(inputs, width, 1), nn.ReLU()),
            *(convolution(width, width, 3, stride), nn.ReLU()),
            convolution(width, 4 * width, 1),
        )
        same = inputs == 4 * width and stride == 1
        self.shortcut = nn.Identity() if same else convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def resnet50(width: int) -> nn.Module:
    layers = [convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, padding=1)]
    channels = width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * (width << stage)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=64, help="64 is the standard ResNet-50")
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    model = resnet50(args.width)
    shadow, refresh = shadow_of(model)
    srcs, dsts = list(model.state_dict().values()), list(shadow.state_dict().values())
    count = sum(parameter.numel() for parameter in model.parameters())
    print(f"ResNet-50: {count:,} parameters; {len(srcs)} tensors with its buffers.")

    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    images, labels = torch.randn(4, 3, 64, 64), torch.randint(1000, (4,))
    for step in range(1, args.steps + 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        refresh()
        if not all(
            torch.equal(dst, src.to(dst.dtype)) for src, dst in zip(srcs, dsts, strict=True)
        ):
            sys.exit("the copy differs from PyTorch's conversion")
        print(f"step {step}: loss {loss.item():.3f}; the copy equals PyTorch's conversion.")

    logits = shadow.eval()(images[:1].to(torch.bfloat16, memory_format=torch.channels_last))
    print(f"The copy runs, and gives {logits.dtype} logits of shape {tuple(logits.shape)}.")

    # One after the other, since each library's idle threads spin for a while.
    rs.set_num_threads(torch.get_num_threads())
    theirs, ours = (
        1e3 * min(timeit.repeat(call, number=1, repeat=20))
        for call in (lambda: torch._foreach_copy_(dsts, srcs), refresh)
    )
    print(
        f"A refresh on {rs.get_num_threads()} thread(s): restride {ours:.2f} ms, "
        f"torch._foreach_copy_ {theirs:.2f} ms, a ratio of {theirs / ours:.1f}"
    )


if __name__ == "__main__":
    main()
