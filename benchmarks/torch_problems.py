"""PyTorch's side of problem.hpp, and of LeNet's step."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from operands import (
    DEVICE,
    Call,
    Json,
    Tensors,
    Variants,
    load_named_weights,
    operands_of,
)
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Forward = Callable[[], Any]

ATTENTIONS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "memory-efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def activated(p: Json, forward: Forward) -> Forward:
    function = {"relu": torch.relu_, "gelu": functional.gelu}.get(p.get("activation", ""))
    return (lambda: function(forward())) if function else forward


def convolution(p: Json, t: Tensors) -> Forward:
    def per_axis(key: str, usual: int) -> list[int]:
        value = p.get(key, usual)
        return value if isinstance(value, list) else [value] * (len(p["x"]) - 2)

    window = (per_axis("stride", 1), per_axis("padding", 0), per_axis("dilation", 1))
    rest = (p.get("transposed", False), per_axis("output_padding", 0), p.get("groups", 1))
    return activated(p, partial(torch.convolution, t["x"], t["w"], t.get("bias"), *window, *rest))


def attention(p: Json, t: Tensors) -> Forward:
    batch, heads, keys, _ = p["k"]
    k, v = (t[name][:, :, : p.get("length", keys)] for name in "kv")
    mask = (torch.arange(keys, device=DEVICE) < keys - keys // 8).repeat(batch, 1, 1, 1)
    return partial(
        functional.scaled_dot_product_attention,
        *(t["x"], k, v, mask if p.get("mask") else None),
        is_causal=p.get("causal", False),
        enable_gqa=heads != p["x"][1],
    )


def multi_head_attention(p: Json, t: Tensors) -> Forward:
    x = t["x"]
    layer = nn.MultiheadAttention(x.shape[2], p["heads"], batch_first=True).to(DEVICE, x.dtype)
    layer.eval().requires_grad_(False).load_state_dict({k: v for k, v in t.items() if k != "x"})
    return lambda: layer(x, x, x, need_weights=False)[0]


def lstm(p: Json, t: Tensors) -> Forward:
    layer = load_named_weights(nn.LSTM(p["x"][2], p["x"][2], batch_first=True).to(DEVICE))
    layer.half().train(p["pass"] != "forward").flatten_parameters()
    t.update(layer.named_parameters())
    return lambda: layer(t["x"])[0]


def pooling(kind: str, p: Json, t: Tensors) -> Forward:
    name = f"{kind}_pool{len(p['x']) - 2}d"
    if "window" not in p:
        return partial(getattr(functional, "adaptive_" + name), t["x"], 1)
    return partial(getattr(functional, name), t["x"], p["window"], p["stride"], p["padding"])


def batch_norm(trains: bool, _: Json, t: Tensors) -> Forward:
    running = (t["running_mean"], t["running_variance"])
    return partial(functional.batch_norm, t["x"], *running, t["scale"], t["bias"], trains)


# Each gives the forward call of a problem on its tensors.
def grid_sample(p: Json, t: Tensors) -> Forward:
    t["points"] = nn.Parameter(t["points"])  # Its gradient is computed, and not compared.

    def forward() -> torch.Tensor:
        grid = t["points"]
        if p.get("affine"):
            grid = functional.affine_grid(grid, [*p["x"][:2], *p["size"]], align_corners=False)
        return functional.grid_sample(t["x"], grid, align_corners=False)

    return forward


OPERATIONS: dict[str, Callable[[Json, Tensors], Forward]] = {
    "argmax": lambda p, t: partial(torch.argmax, t["x"], *p["axes"]),
    "attention": attention,
    "average_pooling": partial(pooling, "avg"),
    "batch_norm": partial(batch_norm, True),
    "batch_norm_inference": partial(batch_norm, False),
    "convolution": convolution,
    "grid_sample": grid_sample,
    "group_norm": lambda p, t: partial(
        functional.group_norm, t["x"], p["groups"], t["scale"], t["bias"]
    ),
    "instance_norm": lambda _, t: partial(
        functional.instance_norm, t["x"], weight=t["scale"], bias=t["bias"]
    ),
    "layer_norm": lambda p, t: partial(
        functional.layer_norm, t["x"], p["x"][-1:], t["scale"], t["bias"]
    ),
    "linear": lambda p, t: activated(p, partial(functional.linear, t["x"], t["w"], t["bias"])),
    "log_softmax": lambda p, t: partial(torch.log_softmax, t["x"], p["axis"]),
    "lstm": lstm,
    "matmul": lambda _, t: partial(torch.matmul, t["x"], t["w"]),
    "max_pooling": partial(pooling, "max"),
    "multi_head_attention": multi_head_attention,
    "rms_norm": lambda p, t: partial(functional.rms_norm, t["x"], p["x"][-1:], t["scale"], 1e-5),
    "softmax": lambda p, t: partial(torch.softmax, t["x"], p["axis"]),
    "sum": lambda p, t: partial(torch.sum, t["x"], p["axes"]),
}


@contextmanager
def one_pass(
    case: Json, cudnn: bool = True, backend: Any = None, fast_path: bool = True
) -> Iterator[Call]:
    p, t = case["problem"], operands_of(case)
    allowed = p.get("torch", {})
    if p["op"] in ("group_norm", "instance_norm", "layer_norm", "rms_norm"):
        t = {name: tensor.to(t["x"].dtype) for name, tensor in t.items()}
    wanted = [name[1:] for name in case["results"] if name.startswith("d")]
    for name in wanted:
        t[name].requires_grad_()
    torch.backends.mha.set_fastpath_enabled(fast_path)
    with ExitStack() as settings:
        settings.enter_context(torch.set_grad_enabled(bool(wanted)))
        settings.enter_context(
            torch.backends.cudnn.flags(
                enabled=cudnn,
                benchmark=allowed.get("benchmark", False),
                benchmark_limit=0,
                allow_tf32=allowed.get("tf32", False),
            )
        )
        if backend is not None:
            settings.enter_context(sdpa_kernel(backend))
        forward = OPERATIONS[p["op"]](p, t)
        if not wanted:
            yield lambda: {"y": forward()}
            return
        y = forward()
        dy = torch.empty_like(y).copy_(t["dy"])  # In the layout that PyTorch likes.
        inputs = [t[name] for name in wanted] + [
            v for v in t.values() if isinstance(v, nn.Parameter)
        ]

        def backward() -> Tensors:
            of = forward() if p["pass"] == "both" else y
            gradients = torch.autograd.grad(of, inputs, dy, retain_graph=True)
            return {"d" + name: one for name, one in zip(wanted, gradients, strict=False)}

        yield backward


def variants(case: Json) -> Variants:
    op = case["problem"]["op"]
    ways: Variants = {"eager": partial(one_pass, case)}
    if not case["problem"].get("torch", {}).get("every_way"):
        return ways
    if op.startswith(("batch", "instance")):
        ways["without cuDNN"] = partial(one_pass, case, cudnn=False)
    for name, backend in ATTENTIONS.items():
        if "attention" in op:
            ways[name] = partial(one_pass, case, backend=backend)
        if op == "multi_head_attention":
            ways[f"{name}, no fast path"] = partial(
                one_pass, case, backend=backend, fast_path=False
            )
    return ways
