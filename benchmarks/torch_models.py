"""PyTorch's side of models.cpp. As a program, it prints a line once ResNet-50 has a result."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
import torchvision
from operands import DEVICE, Call, Json, Variants, load_named_weights, named_weights, operands_of
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torchvision.ops import Conv2dNormActivation, SqueezeExcitation

TOKENS, WIDTH, HEADS, HIDDEN, LAYERS, WORDS = 128, 384, 12, 1536, 6, 30522

Forward = Callable[..., Any]


def compiled(model: Forward) -> Forward:
    """With its weights frozen, which lets the compiler fold and repack them."""
    return torch.compile(model, dynamic=False, options={"freezing": True})  # type: ignore[no-any-return,unused-ignore]


def hand_fused(model: Any) -> Forward:
    """Batch norms folded, and each convolution with its sum and its relu in one call of cuDNN."""

    def layer(convolution: Any, norm: Any) -> Forward:
        folded = nn.utils.fuse_conv_bn_eval(convolution, norm).to(memory_format=torch.channels_last)
        rest = (folded.bias, folded.stride, folded.padding, folded.dilation, 1)

        def forward(x: torch.Tensor, residual: torch.Tensor | None = None) -> Any:
            if residual is None:
                return torch.cudnn_convolution_relu(x, folded.weight, *rest)
            return torch.cudnn_convolution_add_relu(x, folded.weight, residual, 1, *rest)

        return forward

    def block(b: Any) -> Forward:
        first, second, third = layer(b.conv1, b.bn1), layer(b.conv2, b.bn2), layer(b.conv3, b.bn3)
        shortcut = nn.utils.fuse_conv_bn_eval(*b.downsample) if b.downsample else nn.Identity()
        return lambda x: third(second(first(x)), shortcut(x))

    stages = (model.layer1, model.layer2, model.layer3, model.layer4)
    steps = [layer(model.conv1, model.bn1), model.maxpool]
    steps += [block(b) for stage in stages for b in stage] + [model.avgpool, nn.Flatten(), model.fc]

    def forward(x: torch.Tensor) -> torch.Tensor:
        for step in steps:
            x = step(x)
        return x

    return forward


class GoBlock(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.block = nn.Sequential(
            Conv2dNormActivation(256, 256, activation_layer=nn.Mish),
            Conv2dNormActivation(256, 256, activation_layer=None),
            SqueezeExcitation(256, 64, nn.Mish),
        )

    def forward(self, x: torch.Tensor) -> Any:
        return functional.mish(self.block(x) + x)


def image_model(name: str) -> Any:
    if name == "go_tower":
        first = Conv2dNormActivation(22, 256, activation_layer=nn.Mish)
        model = nn.Sequential(first, *(GoBlock() for _ in range(20)), nn.Conv2d(256, 2, 1))
    else:
        model = torchvision.models.get_model(name)
    model = load_named_weights(model.to(DEVICE)).eval().requires_grad_(False)
    return model.to(torch.half, memory_format=torch.channels_last)


def plain_layer(layer: Any, x: torch.Tensor, padding: torch.Tensor) -> Any:
    """What nn.TransformerEncoderLayer does, with Q, K and V from one product."""
    attention = layer.self_attn
    qkv = functional.linear(x, attention.in_proj_weight, attention.in_proj_bias)
    heads = qkv.unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
    attended = functional.scaled_dot_product_attention(*heads, ~padding[:, None, None])
    x = layer.norm1(x + attention.out_proj(attended.transpose(1, 2).flatten(2)))
    return layer.norm2(x + layer.linear2(functional.gelu(layer.linear1(x))))


def fused_layer(layer: Any, x: torch.Tensor, padding: torch.Tensor) -> Any:
    """PyTorch's own fused kernels, its fast path."""
    return layer(x, src_key_padding_mask=padding)


class Encoder(nn.Module):  # type: ignore[misc,unused-ignore]
    """The network of examples/encoder."""

    def __init__(self, run_layer: Forward) -> None:
        super().__init__()
        self.run_layer = run_layer
        self.words, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(512, WIDTH)
        self.types, self.norm = nn.Embedding(2, WIDTH), nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0, "gelu", 1e-12, batch_first=True)
            for _ in range(LAYERS)
        )

    def forward(self, ids: torch.Tensor, lengths: torch.Tensor) -> Any:
        padding = torch.arange(TOKENS, device=ids.device) >= lengths[:, None]
        x = self.norm(self.words(ids) + self.positions.weight[:TOKENS] + self.types.weight[0])
        for layer in self.layers:
            x = self.run_layer(layer, x, padding)
        counts = (~padding).to(x.dtype)
        return functional.normalize((counts[:, None] @ x)[:, 0].float())


def encoder(run_layer: Forward) -> Any:
    """With the weights that examples/encoder knows by BERT's names."""
    model = Encoder(run_layer).to(DEVICE).eval().requires_grad_(False)
    sources = {"words": "word", "positions": "position", "types": "token_type"}
    names = {f"{ours}.": [f"embeddings.{theirs}_embeddings."] for ours, theirs in sources.items()}
    names["norm."] = ["embeddings.LayerNorm."]
    parts = {
        "self_attn.in_proj_": [f"attention.self.{part}." for part in ("query", "key", "value")],
        "self_attn.out_proj.": ["attention.output.dense."],
        "norm1.": ["attention.output.LayerNorm."],
        "linear1.": ["intermediate.dense."],
        "linear2.": ["output.dense."],
        "norm2.": ["output.LayerNorm."],
    }
    for i in range(LAYERS):
        for ours, stacked in parts.items():
            names[f"layers.{i}.{ours}"] = [f"encoder.layer.{i}.{part}" for part in stacked]
    for name, tensor in model.state_dict().items():
        kind = "bias" if name.endswith("bias") else "weight"
        stacked = names[name.removesuffix(kind)]
        for part, rows in zip(stacked, tensor.chunk(len(stacked)), strict=True):
            rows.copy_(named_weights(part + kind, list(rows.shape)))
    return model.half()


def encoder_variants(batch: int) -> Variants:
    @contextmanager
    def variant(run_layer: Forward, compiles: bool, backends: list[Any]) -> Iterator[Call]:
        model = compiled(encoder(run_layer)) if compiles else encoder(run_layer)
        ids = (7919 * torch.arange(batch * TOKENS, device=DEVICE) % WORDS).view(batch, TOKENS)
        lengths = torch.full((batch,), TOKENS, device=DEVICE)
        torch.backends.mha.set_fastpath_enabled(True)
        with torch.no_grad(), sdpa_kernel(backends):
            yield lambda: {"y": model(ids, lengths)}

    masked = {
        "cuDNN": SDPBackend.CUDNN_ATTENTION,
        "memory-efficient": SDPBackend.EFFICIENT_ATTENTION,
    }
    ways: Variants = {
        "hand-fused": partial(variant, fused_layer, False, [*masked.values(), SDPBackend.MATH])
    }
    for name, backend in masked.items():
        ways[f"eager with {name}"] = partial(variant, plain_layer, False, [backend])
        ways[f"torch.compile with {name}"] = partial(variant, plain_layer, True, [backend])
    return ways


def variants(case: Json) -> Variants:
    name = case["problem"]["model"]
    if name == "minilm":
        return encoder_variants(case["problem"]["batch"])

    @contextmanager
    def variant(prepare: Callable[[Any], Forward]) -> Iterator[Call]:
        model, x = prepare(image_model(name)), operands_of(case)["x"]
        torch.backends.mha.set_fastpath_enabled(True)
        with (
            torch.no_grad(),
            torch.backends.cudnn.flags(enabled=True, benchmark=True, benchmark_limit=0),
        ):
            yield lambda: {"y": model(x)}

    ways: Variants = {
        "eager": partial(variant, lambda model: model),
        "torch.compile": partial(variant, compiled),
    }
    if name == "resnet50":
        ways["hand-fused"] = partial(variant, hand_fused)
    return ways


@cache
def first_result() -> float:
    """Microseconds from the start of a process: the median of three."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE) as child:
            if not (child.stdout and child.stdout.readline()):
                raise RuntimeError("the new process failed")
            times.append((time.perf_counter() - start) * 1e6)
    return sorted(times)[1]


def main() -> None:
    model = torchvision.models.resnet50().eval().requires_grad_(False)
    model.to(DEVICE, torch.half, memory_format=torch.channels_last)
    model(torch.randn(32, 224, 224, 3, device=DEVICE, dtype=torch.half).permute(0, 3, 1, 2))
    torch.cuda.synchronize()
    print("done", flush=True)


if __name__ == "__main__":
    main()
