"""Rewrites the files in this folder with PyTorch: python tests/data/reference/generate.py

A suite is two files. <suite>.txt has a paragraph per case: its name, its settings, and the shape
of each tensor. <suite>.npy has the values of all those tensors, one after another.

To add a case, add a line to SUITES. To add an operation, write a function like `pooling`.
Where PyTorch lacks an option, the input is padded explicitly, and ONNX must agree on the result.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import helper
from onnx.reference import ReferenceEvaluator
from torch import Tensor
from torch.nn import functional

Ints = Sequence[int]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Case:
    settings: dict[str, Any]
    inputs: dict[str, Ints]
    forward: Callable[..., Tensor]  # Takes the inputs by name.
    scale: int = 1  # Of the inputs; a power of two keeps them exact.
    constants: Tensors = field(default_factory=dict)  # Operands that have no gradient.


class Window:
    """The settings that convolution and pooling share, with one value per axis."""

    def __init__(self, extents: Ints, size: Ints, stride: Ints, settings: dict[str, Any]) -> None:
        self.rank = len(size)
        self.size = size
        self.stride: Ints = settings.get("stride", stride)
        self.dilation: Ints = settings.get("dilation", [1] * self.rank)
        self.same: str | None = settings.get("same")
        self.before: Ints = settings.get("padding", [0] * self.rank)
        self.after: Ints = settings.get("padding_after", self.before)
        if self.same:
            axes = zip(extents, size, self.stride, self.dilation, strict=True)
            self.split([max((n - 1) // s * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in axes])

    def split(self, totals: Ints) -> None:
        less, more = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
        self.before, self.after = (less, more) if self.same == "upper" else (more, less)

    def crop(self, y: Tensor) -> Tensor:
        sides = list(zip(self.before, self.after, strict=True))
        return functional.pad(y, [-side for axis in reversed(sides) for side in axis])

    def pad(self, x: Tensor, value: float = 0) -> Tensor:
        sides = list(zip(self.before, self.after, strict=True))
        return functional.pad(x, [side for axis in reversed(sides) for side in axis], value=value)

    def torch_function(self, name: str) -> Callable[..., Tensor]:
        function: Callable[..., Tensor] = getattr(functional, f"{name}{self.rank}d")
        return function

    def confirm(self, y: Tensor, operator: str, inputs: Tensors, **attributes: Any) -> Tensor:
        """Returns `y`, once ONNX's evaluator has computed the same."""
        attributes.update(kernel_shape=self.size, strides=self.stride, dilations=self.dilation)
        if self.same:
            attributes["auto_pad"] = f"SAME_{self.same.upper()}"
        else:
            attributes["pads"] = [*self.before, *self.after]
        node = helper.make_node(operator, list(inputs), ["y"], **attributes)
        feeds = {name: tensor.detach().numpy() for name, tensor in inputs.items()}
        [expected] = ReferenceEvaluator(node).run(None, feeds)
        np.testing.assert_allclose(y.detach().numpy(), expected, atol=1e-12)
        return y


def convolution(x: Ints, w: Ints, **settings: Any) -> Case:
    window = Window(x[2:], w[2:], [1] * len(w[2:]), settings)
    groups = settings.get("groups", 1)

    def forward(x: Tensor, w: Tensor) -> Tensor:
        convolve = window.torch_function("conv")
        if settings.get("flip_filter"):
            w = w.flip(list(range(2, w.ndim)))
        if window.before == window.after:
            return convolve(x, w, None, window.stride, window.before, window.dilation, groups)
        y = convolve(window.pad(x), w, None, window.stride, 0, window.dilation, groups)
        return window.confirm(y, "Conv", {"x": x, "w": w}, group=groups)

    return Case(settings, {"x": x, "w": w}, forward)


def transposed(x: Ints, w: Ints, **settings: Any) -> Case:
    window = Window(x[2:], w[2:], [1] * len(w[2:]), settings)
    groups = settings.get("groups", 1)
    extra = settings.get("output_padding", [0] * window.rank)
    if window.same:
        axes = zip(window.size, window.stride, window.dilation, extra, strict=True)
        window.split([(k - 1) * d + 1 + e - s for k, s, d, e in axes])

    def forward(x: Tensor, w: Tensor) -> Tensor:
        spread = window.torch_function("conv_transpose")
        if settings.get("flip_filter"):
            w = w.flip(list(range(2, w.ndim)))
        if window.before == window.after:
            return spread(x, w, None, window.stride, window.before, extra, groups, window.dilation)
        y = window.crop(spread(x, w, None, window.stride, 0, extra, groups, window.dilation))
        attributes = {"group": groups, "output_padding": extra}
        return window.confirm(y, "ConvTranspose", {"x": x, "w": w}, **attributes)

    return Case({"transposed": True, **settings}, {"x": x, "w": w}, forward)


ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "identity": lambda x: x,
    "relu": functional.relu,
    "leaky_relu": functional.leaky_relu,
    "clipped_relu": lambda x, ceiling: functional.hardtanh(x, 0, ceiling),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "elu": functional.elu,
    "softplus": functional.softplus,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "swish": functional.silu,
    "mish": functional.mish,
}


def fused(plain: Case, activation: str, *parameter: float, adds: str = "bz") -> Case:
    """`plain`, plus those of a bias b and a residual z that `adds` names, then the activation."""
    output = plain.forward(**{key: torch.zeros(shape) for key, shape in plain.inputs.items()}).shape
    shapes = {"b": [output[1]], "z": list(output)}

    def forward(x: Tensor, w: Tensor, b: Tensor | None = None, z: Tensor | None = None) -> Tensor:
        y = plain.forward(x, w)
        if b is not None:
            y = y + b.reshape(-1, *[1] * (y.ndim - 2))
        return ACTIVATIONS[activation](y if z is None else y + z, *parameter)

    settings = plain.settings | {"activation": [activation, *parameter]}
    return Case(settings, plain.inputs | {key: shapes[key] for key in adds}, forward, scale=8)


def global_pooling(mode: str, x: Ints) -> Case:
    name = f"adaptive_{'max' if mode == 'max' else 'avg'}_pool{len(x) - 2}d"
    return Case({"mode": mode, "global": True}, {"x": x}, lambda x: getattr(functional, name)(x, 1))


def pooling(mode: str, x: Ints, size: Ints, **settings: Any) -> Case:
    window = Window(x[2:], size, size, settings)
    ceil_mode = settings.get("ceil_mode", False)
    count_padding = settings.get("count_padding", False)

    def maximum(x: Tensor) -> Tensor:
        pool = window.torch_function("max_pool")
        if window.before == window.after:
            return pool(x, size, window.stride, window.before, window.dilation, ceil_mode)
        y = pool(window.pad(x, -math.inf), size, window.stride, 0, window.dilation, ceil_mode)
        return window.confirm(y, "MaxPool", {"x": x}, ceil_mode=ceil_mode)

    def window_sums(padded: Tensor) -> Tensor:
        channels = padded.shape[1]
        ones = padded.new_ones(channels, 1, *size)
        convolve = window.torch_function("conv")
        return convolve(padded, ones, None, window.stride, 0, window.dilation, channels)

    def average(x: Tensor) -> Tensor:
        if window.before == window.after and max(window.dilation) == 1:
            pool = window.torch_function("avg_pool")
            return pool(x, size, window.stride, window.before, ceil_mode, count_padding)
        counted = window.pad(torch.ones_like(x), float(count_padding))
        y = window_sums(window.pad(x)) / window_sums(counted)
        attributes = {"ceil_mode": ceil_mode, "count_include_pad": count_padding}
        return window.confirm(y, "AveragePool", {"x": x}, **attributes)

    forward = maximum if mode == "max" else average
    return Case({"mode": mode, "window": size, **settings}, {"x": x}, forward)


def visible(batch: int, queries: int, keys: int, settings: dict[str, Any]) -> Tensor:
    """Which keys each query sees, as (B, 1, queries, keys)."""
    result = torch.zeros(batch, 1, queries, keys, dtype=torch.bool)
    for i in range(batch):
        rows = settings.get("query_lengths", [queries] * batch)[i]
        columns = settings.get("key_lengths", [keys] * batch)[i]
        diagonal = columns - rows if settings.get("causal") == "bottom_right" else 0
        seen = torch.ones(rows, columns, dtype=torch.bool)
        if "causal" in settings:
            seen = seen.tril(diagonal)
        if "window" in settings:
            before, after = settings["window"]
            seen = seen.triu(diagonal - before).tril(diagonal + after)
        result[i, 0, :rows, :columns] = seen
    return result


def attention(
    q: Ints, k: Ints, value_size: int = 0, constants: Tensors | None = None, **settings: Any
) -> Case:
    """`constants` may have a `bias`, and a `boolean_mask` or an `additive_mask`."""
    constants = constants or {}
    offsets = torch.where(visible(q[0], q[2], k[2], settings), 0.0, -math.inf).double()
    for key, tensor in constants.items():
        offsets = offsets + (tensor.log() if key == "boolean_mask" else tensor)
    masking: dict[str, Any] = {"attn_mask": offsets}
    if settings == {"causal": "top_left"} and not constants:
        masking = {"is_causal": True}

    def forward(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(
            q, k, v, scale=settings.get("scale"), enable_gqa=True, **masking
        )

    inputs = {"q": q, "k": k, "v": [*k[:3], value_size or k[3]]}
    return Case(settings, inputs, forward, scale=4, constants=constants)


def changed_scores(q: Ints, k: Ints, bias: Ints = (), sinks: bool = False, **settings: Any) -> Case:
    """As transformers has Gemma 2's soft cap, BLOOM's ALiBi and gpt-oss's sinks."""
    seen = visible(q[0], q[2], k[2], settings)
    distances = (torch.arange(k[2] - q[2], k[2]).view(-1, 1) - torch.arange(k[2])).abs()
    slopes = 0.5 ** torch.arange(q[1], dtype=torch.float64)

    def forward(q: Tensor, k: Tensor, v: Tensor, **more: Tensor) -> Tensor:
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        scores = q @ k.mT / math.sqrt(q.shape[3])
        if cap := settings.get("soft_cap"):
            scores = cap * torch.tanh(scores / cap)
        if "alibi" in settings:
            scores = scores - slopes.view(-1, 1, 1) * distances
        scores = (scores + more.get("bias", 0)).masked_fill(~seen, -math.inf)
        if sinks:
            column = more["sinks"].view(-1, 1, 1).expand(*scores.shape[:3], 1)
            scores = torch.cat([scores, column], -1)
        return scores.softmax(-1)[..., : k.shape[2]] @ v

    inputs = {"q": q, "k": k, "v": k} | ({"bias": bias} if bias else {})
    inputs |= {"sinks": [q[1]]} if sinks else {}
    constants = {"slopes": slopes} if "alibi" in settings else {}
    return Case(settings, inputs, forward, scale=4, constants=constants)


def layer(*sequences: Ints, **settings: Any) -> Case:
    """On a query x0, and perhaps a key x1 and a value x2. Projection i has wi, and perhaps bi."""
    sources = [min(i, len(sequences) - 1) for i in range(3)]
    (batch, queries, width), (_, keys, key_width), (*_, value_width) = (
        sequences[i] for i in sources
    )
    heads, biased = settings["heads"], settings.get("projection_bias", False)
    module = torch.nn.MultiheadAttention(
        width, heads, bias=biased, kdim=key_width, vdim=value_width, batch_first=True
    )
    hidden = ~visible(batch, queries, keys, settings)[:, 0].repeat_interleave(heads, 0)

    def forward(**given: Tensor) -> Tensor:
        parameters = {"out_proj.weight": given["w3"]}
        if width == key_width == value_width:
            parameters["in_proj_weight"] = torch.cat([given[f"w{i}"] for i in range(3)])
        else:
            parameters |= {f"{name}_proj_weight": given[f"w{i}"] for i, name in enumerate("qkv")}
        if biased:
            parameters["in_proj_bias"] = torch.cat([given[f"b{i}"] for i in range(3)])
            parameters["out_proj.bias"] = given["b3"]
        arguments = tuple(given[f"x{i}"] for i in sources)
        y: Tensor = torch.func.functional_call(
            module, parameters, arguments, {"attn_mask": hidden}
        )[0]
        return y + given["x0"] if settings.get("residual") else y

    inputs: dict[str, Ints] = {f"x{i}": shape for i, shape in enumerate(sequences)}
    for i, columns in enumerate([width, key_width, value_width, width]):
        inputs[f"w{i}"] = [width, columns]
        if biased:
            inputs[f"b{i}"] = [width]
    return Case(settings, inputs, forward, scale=4)


def ramp(*shape: int) -> Tensor:
    """Uneven values from -1 to 1.5."""
    return (torch.arange(math.prod(shape)).double() * 7 % 11 / 4 - 1).reshape(shape)


LINE = convolution([2, 2, 5], [3, 2, 2])
SHORT, LONG = [1, 1, 3, 2], [1, 1, 5, 2]
EMPTY_ROW = torch.tensor([[1.0, 0, 1], [0, 0, 0], [0, 1, 1]]).double()

# fmt: off
SUITES = {
    "convolution": {
        "1-D": convolution([2, 3, 7], [2, 3, 3]),
        "2-D": convolution([2, 2, 4, 5], [3, 2, 2, 3]),
        "3-D": convolution([1, 2, 3, 4, 5], [2, 2, 2, 3, 2], stride=[1, 2, 3], padding=[1, 0, 1]),
        "stride leaves a remainder": convolution([1, 2, 6, 7], [2, 2, 3, 2], stride=[2, 3]),
        "dilation": convolution([1, 2, 5, 7], [2, 2, 2, 3], dilation=[3, 2], padding=[1, 2]),
        "groups": convolution([2, 4, 3, 3], [6, 2, 2, 2], groups=2),
        "depthwise with a multiplier": convolution([2, 3, 5], [6, 1, 3], groups=3, padding=[1]),
        "flipped filter": convolution(
            [1, 2, 3, 4, 4], [2, 2, 2, 3, 2], flip_filter=True, dilation=[1, 1, 2]),
        "padding wider than the filter": convolution([1, 2, 2, 2], [1, 2, 1, 1], padding=[3, 3]),
        "asymmetric padding": convolution(
            [1, 2, 4, 5], [2, 2, 3, 2], padding=[2, 0], padding_after=[0, 1], stride=[1, 2]),
        "same upper": convolution([1, 1, 5, 6], [2, 1, 2, 3], same="upper", stride=[1, 2]),
        "same lower": convolution([1, 1, 5, 6], [2, 1, 2, 3], same="lower", stride=[1, 2]),
        "empty batch": convolution([0, 2, 4, 4], [3, 2, 2, 2]),
        "transposed 1-D": transposed([2, 3, 4], [3, 2, 3]),
        "transposed 2-D": transposed([2, 2, 3, 2], [2, 3, 3, 2], stride=[2, 3], padding=[1, 0]),
        "transposed 3-D": transposed(
            [1, 2, 2, 3, 2], [2, 1, 2, 3, 2], stride=[1, 2, 2], padding=[0, 1, 1]),
        "transposed groups": transposed([2, 4, 3], [4, 3, 2], groups=2, stride=[2]),
        "transposed output padding": transposed(
            [1, 2, 3, 2], [2, 2, 3, 2], stride=[2, 3], padding=[1, 0], output_padding=[1, 2]),
        "transposed dilation": transposed(
            [1, 2, 4], [2, 2, 3], dilation=[3], padding=[1], output_padding=[2]),
        "transposed flipped filter": transposed([1, 2, 2, 3], [2, 1, 2, 3], flip_filter=True),
        "transposed asymmetric padding": transposed(
            [1, 2, 3, 3], [2, 2, 3, 2], stride=[2, 1], padding=[2, 0], padding_after=[0, 1]),
        "transposed same upper": transposed(
            [1, 1, 3, 2], [1, 2, 3, 4], same="upper", stride=[2, 1]),
        "transposed same lower": transposed(
            [1, 1, 3, 2], [1, 2, 3, 4], same="lower", stride=[2, 1]),
        "transposed empty batch": transposed([0, 2, 3], [2, 3, 2], stride=[2]),
    },
    "fused": {
        "bias alone": fused(convolution([2, 2, 3, 4], [3, 2, 2, 2]), "identity", adds="b"),
        "residual alone": fused(LINE, "identity", adds="z"),
        "activation alone": fused(LINE, "tanh", adds=""),
        "identity": fused(LINE, "identity"),
        "relu": fused(LINE, "relu"),
        "leaky_relu": fused(LINE, "leaky_relu", 0.2),
        "clipped_relu": fused(LINE, "clipped_relu", 1.7),
        "sigmoid": fused(LINE, "sigmoid"),
        "tanh": fused(LINE, "tanh"),
        "elu": fused(LINE, "elu", 0.7),
        "softplus": fused(LINE, "softplus"),
        "gelu": fused(LINE, "gelu"),
        "gelu_tanh": fused(LINE, "gelu_tanh"),
        "swish": fused(LINE, "swish"),
        "mish": fused(LINE, "mish"),
        "3-D groups": fused(convolution([2, 2, 2, 3, 2], [4, 1, 1, 2, 2], groups=2), "elu", 1.5),
        "transposed": fused(
            transposed([2, 4, 2], [4, 2, 2], groups=2, stride=[2], output_padding=[1]), "tanh"),
        "empty batch": fused(convolution([0, 2, 5], [3, 2, 2]), "relu"),
    },
    "pooling": {
        "max 1-D": pooling("max", [2, 2, 7], [2]),
        "max overlapping": pooling("max", [1, 2, 4, 6], [3, 3], stride=[2, 1], padding=[1, 1]),
        "max 3-D": pooling("max", [1, 2, 3, 4, 5], [2, 3, 2], stride=[1, 2, 3], padding=[1, 1, 0]),
        "max dilated": pooling("max", [1, 1, 6, 7], [2, 3], stride=[1, 2], dilation=[3, 2]),
        "max ceil mode": pooling("max", [1, 1, 5, 5], [2, 2], padding=[0, 1], ceil_mode=True),
        "max asymmetric": pooling(
            "max", [1, 1, 5, 6], [3, 2], stride=[2, 1], padding=[2, 0], padding_after=[0, 1]),
        "max same upper": pooling("max", [1, 1, 5, 6], [2, 3], stride=[2, 2], same="upper"),
        "max ties": pooling("max", [1, 2, 3, 4, 4], [2, 2, 3], stride=[1, 1, 1], ties=True),
        "average 1-D": pooling("average", [2, 2, 7], [3], stride=[2]),
        "average padded": pooling("average", [1, 2, 4, 5], [3, 2], stride=[2, 1], padding=[1, 1]),
        "average counting padding": pooling(
            "average", [1, 2, 4, 5], [3, 2], stride=[2, 1], padding=[1, 1], count_padding=True),
        "average 3-D": pooling(
            "average", [1, 2, 3, 4, 5], [2, 3, 2], stride=[1, 2, 3], padding=[1, 1, 0]),
        "average ceil mode": pooling(
            "average", [1, 1, 6, 5], [3, 2], stride=[2, 2], padding=[1, 1], ceil_mode=True),
        "average ceil mode counting padding": pooling(
            "average", [1, 1, 6, 5], [3, 2], stride=[2, 2], padding=[1, 1], ceil_mode=True,
            count_padding=True),
        "average dilated": pooling(
            "average", [1, 1, 6, 7], [2, 3], stride=[1, 2], dilation=[3, 2], padding=[1, 1]),
        "average asymmetric": pooling("average", [1, 2, 11], [7], padding=[0], padding_after=[3]),
        "average asymmetric counting padding": pooling(
            "average", [1, 2, 11], [7], padding=[0], padding_after=[3], count_padding=True),
        "average same lower": pooling("average", [1, 1, 5, 6], [2, 3], stride=[2, 2], same="lower"),
        "max global 1-D": global_pooling("max", [2, 3, 5]),
        "max global 2-D": global_pooling("max", [2, 2, 3, 4]),
        "average global 2-D": global_pooling("average", [2, 2, 3, 4]),
        "average global 3-D": global_pooling("average", [1, 2, 2, 3, 4]),
    },
    "scores": {
        "soft cap": changed_scores([1, 2, 3, 4], [1, 2, 4, 4], soft_cap=1.5),
        "ALiBi": changed_scores([1, 2, 3, 2], [1, 1, 4, 2], alibi=1),
        "sinks": changed_scores([2, 2, 2, 2], [2, 1, 3, 2], sinks=True),
        "a bias for each score": changed_scores([1, 2, 2, 2], [1, 2, 3, 2], [1, 2, 2, 3]),
        "all": changed_scores(
            [2, 2, 3, 2], [2, 1, 4, 2], [2, 1, 4], True, soft_cap=2, alibi=1, causal="bottom_right"
        ),
    },
    "attention": {
        "plain": attention([2, 2, 2, 3], [2, 2, 3, 3]),
        "scale": attention(SHORT, LONG, scale=-1.5),
        "one key": attention(SHORT, [1, 1, 1, 2]),
        "causal, more keys": attention(SHORT, LONG, causal="top_left"),
        "causal, more queries": attention(LONG, SHORT, causal="top_left"),
        "bottom right, more keys": attention(SHORT, LONG, causal="bottom_right"),
        "bottom right, more queries": attention(LONG, SHORT, causal="bottom_right"),
        "decoding": attention(
            [2, 1, 1, 2], [2, 1, 4, 2], causal="bottom_right", key_lengths=[2, 3]),
        "window behind": attention(LONG, LONG, window=[1, 0]),
        "window on both sides": attention(LONG, LONG, window=[1, 2]),
        "window past the last key": attention(LONG, SHORT, window=[1, 1]),
        "window from the bottom right": attention(
            SHORT, LONG, window=[1, 0], causal="bottom_right"),
        "lengths": attention(
            [3, 1, 3, 2], [3, 1, 3, 2], query_lengths=[2, 3, 0], key_lengths=[2, 0, 3]),
        "lengths from the bottom right": attention(
            [2, 1, 3, 2], [2, 1, 4, 2], query_lengths=[2, 3], key_lengths=[4, 2],
            causal="bottom_right"),
        "bias per key": attention([2, 2, 2, 2], [2, 2, 3, 2], constants={"bias": ramp(2, 1, 1, 3)}),
        "bias per head": attention([2, 2, 2, 2], [2, 1, 3, 2], constants={"bias": ramp(2, 2, 3)}),
        "boolean mask": attention(
            SHORT, LONG, constants={"boolean_mask": (ramp(3, 5) > 0).double()}),
        "additive mask and bias": attention(
            SHORT, LONG, constants={"additive_mask": ramp(3, 5), "bias": ramp(5)}),
        "row hidden by a boolean mask": attention(
            SHORT, SHORT, constants={"boolean_mask": EMPTY_ROW}),
        "row hidden by an additive mask": attention(
            SHORT, SHORT, constants={"additive_mask": EMPTY_ROW.log()}),
        "grouped heads": attention([2, 4, 2, 2], [2, 2, 3, 2]),
        "one key head": attention([1, 3, 2, 2], SHORT),
        "another value head size": attention([1, 2, 2, 2], [1, 2, 3, 2], value_size=3),
    },
    "multi_head_attention": {
        "self": layer([2, 3, 4], heads=2),
        "self with everything": layer(
            [1, 3, 6], heads=2, projection_bias=True, residual=True, causal="top_left"),
        "cross": layer([2, 2, 4], [2, 3, 4], heads=2, residual=True, key_lengths=[3, 2]),
        "cross with three widths": layer(
            [2, 2, 4], [2, 3, 3], [2, 3, 5], heads=2, projection_bias=True),
    },
}
# fmt: on


def compute(name: str, case: Case) -> Tensors:
    """The inputs, the output y, a gradient dy for it, and each input's gradient."""
    generator = np.random.RandomState(zlib.crc32(name.encode()))  # NumPy never changes this stream.

    def random(shape: Ints) -> Tensor:
        """Exact in float32, and distinct and never 0, so that maxima have derivatives."""
        count = math.prod(shape)
        values = (generator.permutation(count) - count // 2 + 0.5) / 32
        return torch.from_numpy(values).reshape(list(shape))

    inputs = {key: random(shape) * case.scale for key, shape in case.inputs.items()}
    if case.settings.get("ties"):
        inputs["x"] = inputs["x"].sign()
    y = case.forward(**{key: tensor.requires_grad_() for key, tensor in inputs.items()})
    dy = random(y.shape)
    gradients = torch.autograd.grad(y, list(inputs.values()), dy)
    names = [f"d{key}" for key in inputs]
    return inputs | case.constants | {"y": y, "dy": dy} | dict(zip(names, gradients, strict=True))


def line(*words: Any) -> str:
    return " ".join(map(str, words)) + "\n"


def write_suite(path: Path, cases: dict[str, Case]) -> None:
    paragraphs = []
    values = []
    for name, case in cases.items():
        text = line("case", name)
        for key, value in case.settings.items():
            text += line(key, *(value if isinstance(value, list) else [value]))
        for key, tensor in compute(name, case).items():
            text += line("tensor", key, *tensor.shape)
            values.append(tensor.detach().numpy().ravel())
        paragraphs.append(text)
    path.with_suffix(".txt").write_text("\n".join(paragraphs))
    np.save(path.with_suffix(".npy"), np.concatenate(values).astype("float32"))


if __name__ == "__main__":
    for suite, cases in SUITES.items():
        write_suite(Path(__file__).parent / suite, cases)
