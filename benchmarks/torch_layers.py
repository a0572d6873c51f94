"""PyTorch's side of layers.cpp."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import nn

Call = Callable[[], object]
Variants = dict[str, Callable[[], AbstractContextManager[Call]]]

# Each makes a layer from the shape of its input and the last extent of its output.
LAYERS: dict[str, Callable[[list[int], int], nn.Module]] = {
    "max pooling": lambda _, __: nn.MaxPool2d(3, 2, 1),
    "global average": lambda _, __: nn.AdaptiveAvgPool2d(1),
    "batch norm": lambda shape, _: nn.BatchNorm2d(shape[1]),
    "batch norm inference": lambda shape, _: nn.BatchNorm2d(shape[1]).eval(),
    "instance norm": lambda shape, _: nn.InstanceNorm2d(shape[1], affine=True),
    "group norm": lambda shape, _: nn.GroupNorm(32, shape[1]),
    "layer norm": lambda _, width: nn.LayerNorm(width),
    "RMS norm": lambda _, width: nn.RMSNorm(width, 1e-5),
    "softmax": lambda _, __: nn.Softmax(-1),
    "log-softmax": lambda _, __: nn.LogSoftmax(-1),
    "linear": lambda shape, width: nn.Linear(shape[-1], width),
    "linear and gelu": lambda shape, width: nn.Sequential(nn.Linear(shape[-1], width), nn.GELU()),
    "LSTM": lambda shape, width: nn.LSTM(shape[-1], width, batch_first=True),
}


def normal(shape: list[int]) -> torch.Tensor:
    return torch.randn(shape, device="cuda", generator=torch.Generator("cuda"))


def layer(
    kind: str, shape: list[int], width: int, half: bool, channels_last: bool, backward: bool
) -> Variants:
    dtype = torch.half if half else torch.float

    @contextmanager
    def variant(cudnn: bool) -> Iterator[Call]:
        module = LAYERS[kind](shape, width).cuda()
        if isinstance(module, nn.BatchNorm2d):
            module.num_batches_tracked = None  # Counting them would be a kernel more.
        else:
            module.to(dtype)
        x = normal(shape).to(dtype)
        x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
        with torch.backends.cudnn.flags(enabled=cudnn, benchmark=True):
            if not backward:
                module.requires_grad_(False).train(module.training and kind != "LSTM")
                yield partial(module, x)
                return
            inputs = [x.requires_grad_(), *module.parameters()]
            y = module(x)[0] if kind == "LSTM" else module(x)
            dy = torch.empty_like(y).copy_(normal(list(y.shape)))
            if kind == "LSTM":
                yield lambda: torch.autograd.grad(module(x)[0], inputs, dy)
            else:
                yield partial(torch.autograd.grad, y, inputs, dy, retain_graph=True)

    variants: Variants = {"eager": partial(variant, True)}
    if kind.startswith(("batch", "instance")):
        variants["without cuDNN"] = partial(variant, False)
    return variants


def lenet() -> Variants:
    @contextmanager
    def variant(optimiser: str) -> Iterator[Call]:
        features = (nn.Conv2d(1, 20, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten())
        network = nn.Sequential(
            *features, nn.Linear(2880, 100), nn.ReLU(inplace=True), nn.Linear(100, 10)
        ).cuda()
        sgd = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, **{optimiser: True})
        images, labels = torch.rand(10, 1, 28, 28).cuda(), torch.arange(10).cuda()

        def step() -> None:
            sgd.zero_grad()
            nn.functional.cross_entropy(network(images), labels).backward()
            sgd.step()

        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            yield step

    return {f"{name} SGD": partial(variant, name) for name in ("foreach", "fused")}
