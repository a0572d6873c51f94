"""The random values that operands.hpp draws, and the check of PyTorch's results against ours."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import torch

DEVICE = "cuda"
TYPES = {"half": torch.half, "bfloat16": torch.bfloat16, "float": torch.float}

# How far the two sides may differ, as a share of the largest value. TF32 counts as half.
TOLERANCES = {"half": 0.02, "bfloat16": 0.04, "float": 0.002}

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]
Call = Callable[[], Tensors]  # It returns the results by their names.
# The ways in which PyTorch can solve a problem. Each sets itself up, and gives the call to time.
Variants = dict[str, Callable[[], AbstractContextManager[Call]]]


@cache
def noise() -> torch.Tensor:
    bits = np.arange(1, 2 * 1_000_003 + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    uniform = ((bits >> np.uint64(11)).astype(np.float64) + 1) * 2.0**-53
    normal = np.sqrt(-2 * np.log(uniform[0::2])) * np.cos(2 * np.pi * uniform[1::2])
    return torch.from_numpy(normal.astype(np.float32)).to(DEVICE)


def named_noise(name: str, shape: list[int], deviation: float = 1, mean: float = 0) -> torch.Tensor:
    first = 0
    for letter in name.encode():
        first = (first * 7919 + letter) % len(noise())
    period = (mean + deviation * noise().roll(-first).double()).float()
    count = math.prod(shape)
    return period.repeat(count // len(period) + 1)[:count].clone().view(shape)


def named_weights(name: str, shape: list[int]) -> torch.Tensor:
    if len(shape) == 1:
        return named_noise(name, shape, 0.05, 0 if "bias" in name or "mean" in name else 1)
    return named_noise(name, shape, (1.2 if len(shape) == 4 else 1) / math.prod(shape[1:]) ** 0.5)


def load_named_weights(module: Any) -> Any:
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(named_weights(name, list(tensor.shape)))
    return module


def operands_of(case: Json) -> Tensors:
    return {
        name: named_noise(name, one["shape"], one["deviation"], one["mean"])
        .to(TYPES[one["type"]])
        .as_strided(one["shape"], one["strides"])
        for name, one in case["operands"].items()
    }


def disagreement(case: Json, results: Tensors) -> str:
    """Empty if PyTorch has results, and they are ours."""
    problem = case["problem"]
    tolerance = TOLERANCES["half" if problem.get("torch", {}).get("tf32") else problem["type"]]
    tolerance = problem.get("tolerance", tolerance)
    for name, theirs in results.items():
        ours = case["results"][name]
        laid_out = torch.empty_strided(ours["shape"], ours["strides"], device=DEVICE)
        laid_out.copy_(theirs.detach().reshape(ours["shape"]))
        sample = laid_out.as_strided([len(ours["values"])], [ours["step"]]).cpu()
        values = [math.nan if value is None else value for value in ours["values"]]
        miss, largest = (sample - torch.tensor(values)).abs().max(), sample.abs().max()
        if not miss < (tolerance * largest if theirs.is_floating_point() else 1):
            return f"{name} differs by {miss:.3g}, where the largest value is {largest:.3g}"
    return "" if results else "there is no result to compare"
