"""PyTorch's side of training.cpp. torch_timing.py records each whole step in a CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torchvision
from operands import (
    DEVICE,
    Call,
    Json,
    Tensors,
    Variants,
    load_named_weights,
    named_noise,
    named_weights,
)
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_gpt import Gpt


def named_classes(name: str, shape: list[int], count: int) -> Tensor:
    return named_noise(name, shape, 1e5).abs().long() % count


def step_of(loss_of: Callable[[], Tensor], optimiser: Any, checked: Tensor, mixed: bool) -> Call:
    def step() -> Tensors:
        optimiser.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=mixed, cache_enabled=False):
            loss: Any = loss_of()
        loss.backward()
        optimiser.step()
        assert checked.grad is not None
        return {"loss": loss.detach(), "gradient": checked.grad}

    return step


@contextmanager
def gpt2(backend: Any) -> Iterator[Call]:
    with torch.device(DEVICE):
        model = Gpt()
    for name, tensor in model.state_dict().items():
        shape = list(tensor.shape)
        tensor.copy_(
            named_noise(name, shape, 0.02) if len(shape) == 2 else named_weights(name, shape)
        )
    inputs = [named_classes(name, [8, 1024], 50304) for name in ("tokens", "targets")]
    adamw = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True, capturable=True)
    compiled = torch.compile(model, fullgraph=True, dynamic=False)
    with sdpa_kernel(backend):
        yield step_of(lambda: compiled(*inputs), adamw, model.ln_f.weight, mixed=True)


@contextmanager
def resnet50() -> Iterator[Call]:
    model = load_named_weights(torchvision.models.resnet50().to(DEVICE))
    model = model.to(memory_format=torch.channels_last)
    images = named_noise("images", [128, 224, 224, 3]).bfloat16().permute(0, 3, 1, 2)
    labels = named_classes("labels", [128], 1000)
    sgd = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9, weight_decay=1e-4, fused=True)
    loss_of = torch.compile(
        lambda x, y: functional.cross_entropy(model(x), y), fullgraph=True, dynamic=False
    )
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        yield step_of(lambda: loss_of(images, labels), sgd, model.fc.bias, mixed=True)


@contextmanager
def lenet(optimiser: str) -> Iterator[Call]:
    layers = {
        "conv": nn.Conv2d(1, 20, 5),
        "hidden": nn.Linear(2880, 100),
        "output": nn.Linear(100, 10),
    }
    named = nn.ModuleDict(layers).to(DEVICE)
    for name, tensor in named.state_dict().items():
        tensor.copy_(named_noise(name, list(tensor.shape), 0.03))
    features = (named["conv"], nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten())
    network = nn.Sequential(*features, named["hidden"], nn.ReLU(inplace=True), named["output"])
    sgd = torch.optim.SGD(named.parameters(), lr=0.01, momentum=0.9, **{optimiser: True})
    images, labels = named_noise("images", [10, 1, 28, 28]), named_classes("labels", [10], 10)
    checked = named.get_parameter("conv.weight")
    with torch.backends.cudnn.flags(
        enabled=True, benchmark=True, benchmark_limit=0, allow_tf32=False
    ):
        yield step_of(
            lambda: functional.cross_entropy(network(images), labels), sgd, checked, False
        )


def variants(case: Json) -> Variants:
    if case["problem"]["op"] == "lenet":
        return {f"{name} SGD": partial(lenet, name) for name in ("foreach", "fused")}
    if case["problem"]["model"] == "resnet50":
        return {"torch.compile": resnet50}
    return {"torch.compile, with cuDNN's attention": partial(gpt2, SDPBackend.CUDNN_ATTENTION)}
