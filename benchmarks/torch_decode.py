"""PyTorch's side of decode.cpp, after gpt-fast: merged projections and a static cache.

One layer is compiled, and serves all sixteen, so that several settings can be tried in a minute or
two. It ends at a product, whose result is stored anyway, so no fusion is lost.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
import torch._functorch.config
from operands import DEVICE, Call, Json, Tensors, Variants, named_noise, named_weights
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

WORDS, WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS, HEAD_SIZE = 128256, 2048, 8192, 16, 32, 8, 64
TYPE = torch.bfloat16

# Its attention reads the whole cache, so that has room for little more than the timed steps.
SPARE_TOKENS = 64


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Tensor
    output: Tensor
    mlp_norm: Tensor
    gate_and_up: Tensor
    down: Tensor
    keys: Tensor
    values: Tensor


def weight(name: str, *shape: int) -> Tensor:
    return named_weights(f"model.{name}.weight", list(shape)).to(TYPE)


def random_layer(name: str, our_capacity: int, capacity: int) -> Layer:
    def cache(part: str) -> Tensor:
        ours = named_noise(
            f"model.{name}.self_attn.{part}", [1, KEY_HEADS, our_capacity, HEAD_SIZE]
        )
        return ours[:, :, :capacity].to(TYPE).contiguous()

    heads = {"q": HEADS, "k": KEY_HEADS, "v": KEY_HEADS}
    return Layer(
        weight(f"{name}.input_layernorm", WIDTH),
        torch.cat(
            [weight(f"{name}.self_attn.{p}_proj", n * HEAD_SIZE, WIDTH) for p, n in heads.items()]
        ),
        weight(f"{name}.self_attn.o_proj", WIDTH, HEADS * HEAD_SIZE),
        weight(f"{name}.post_attention_layernorm", WIDTH),
        torch.cat([weight(f"{name}.mlp.{p}_proj", HIDDEN, WIDTH) for p in ("gate", "up")]),
        weight(f"{name}.mlp.down_proj", WIDTH, HIDDEN),
        cache("keys"),
        cache("values"),
    )


def rotary_table(capacity: int) -> Tensor:
    """Each position's cosines and sines, with Llama 3's scaling."""
    plain = 500000 ** (-torch.arange(0, HEAD_SIZE, 2, device=DEVICE) / HEAD_SIZE)
    kept = ((8192 * plain / (2 * math.pi) - 1) / (4 - 1)).clamp(0, 1)
    angles = torch.outer(torch.arange(capacity, device=DEVICE), torch.lerp(plain / 32, plain, kept))
    return torch.stack([angles.cos(), angles.sin()], 1)


def norm(x: Tensor, scale: Tensor) -> Any:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * scale


def rotate(x: Tensor, turn: Tensor) -> Any:
    (cos, sin), (a, b) = turn.unbind(1), x.float().chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def begin(ids: Tensor, position: Tensor, embeddings: Tensor, table: Tensor) -> Any:
    x = embeddings[ids]
    unseen = torch.arange(len(table), device=DEVICE) > position
    mask = torch.where(unseen, -math.inf, 0).to(TYPE).view(1, 1, 1, -1)
    return x, torch.zeros_like(x), table[position], mask


def layer(x: Tensor, update: Tensor, position: Tensor, turn: Tensor, mask: Tensor, w: Layer) -> Any:
    x = x + update
    qkv = functional.linear(norm(x, w.attention_norm), w.qkv).view(1, -1, 1, HEAD_SIZE)
    q, k, v = qkv.split([HEADS, KEY_HEADS, KEY_HEADS], 1)
    w.keys[:, :, position], w.values[:, :, position] = rotate(k, turn), v
    attended = functional.scaled_dot_product_attention(
        rotate(q, turn), w.keys, w.values, mask, enable_gqa=True
    )
    x = x + functional.linear(attended.reshape(1, -1), w.output)
    gate, up = functional.linear(norm(x, w.mlp_norm), w.gate_and_up).chunk(2, -1)
    return x, functional.linear(functional.silu(gate) * up, w.down)


def end(
    x: Tensor, update: Tensor, ids: Tensor, position: Tensor, scale: Tensor, embeddings: Tensor
) -> Any:
    logits = functional.linear(norm(x + update, scale), embeddings)
    ids.copy_(logits.argmax(-1))
    position.add_(1)
    return logits


@contextmanager
def decoder(problem: Json, backends: list[Any], tunes: bool) -> Iterator[Call]:
    """With `tunes`, the compiler writes the products itself. Otherwise they are cuBLAS's."""
    capacity = problem["position"] + SPARE_TOKENS
    embeddings, scale = weight("embed_tokens", WORDS, WIDTH), weight("norm", WIDTH)
    layers = [random_layer(f"layers.{i}", problem["capacity"], capacity) for i in range(LAYERS)]
    table = rotary_table(capacity)
    ids, position = (torch.tensor([n], device=DEVICE) for n in (0, problem["position"]))

    torch.compiler.reset()
    first, each, last = (
        torch.compile(
            part, fullgraph=True, dynamic=False, options={"coordinate_descent_tuning": tunes}
        )
        for part in (begin, layer, end)
    )

    def step() -> Tensors:
        x, update, turn, mask = first(ids, position, embeddings, table)
        for weights in layers:
            x, update = each(x, update, position, turn, mask, weights)
        return {"logits": last(x, update, ids, position, scale, embeddings)}

    # That cache's key leaves out the back ends, so one variant would get another's attention.
    uncached = torch._functorch.config.patch(enable_autograd_cache=False)
    with torch.no_grad(), uncached, sdpa_kernel(backends, set_priority=True):
        yield step


def variants(case: Json) -> Variants:
    way = partial(decoder, case["problem"])
    cudnn, generated = [SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH], [SDPBackend.MATH]
    return {
        "torch.compile, tuned": partial(way, generated, tunes=True),
        "torch.compile, tuned, with cuDNN": partial(way, cudnn, tunes=True),
        "torch.compile with cuBLAS and cuDNN": partial(way, cudnn, tunes=False),
    }
