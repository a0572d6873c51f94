"""Turns ONNX's own operator tests into folders of .npy files, for runner.cpp."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

Array = Any


class UnsupportedError(Exception):
    """Names the attribute, input, output or type that the library does not have."""


@dataclass
class Node:
    """One ONNX case. An input or an output that is left out is None."""

    name: str
    operator: str
    attributes: dict[str, Any]
    inputs: list[Array]
    outputs: list[Array]
    rtol: float = 1e-3
    atol: float = 1e-7

    def get(self, key: str, default: Any = None) -> Any:
        """Takes an attribute, so that one that no translation knows is left over."""
        value = self.attributes.pop(key, default)
        return value.decode() if isinstance(value, bytes) else value

    def require(self, key: str, value: Any) -> None:
        if self.get(key, value) != value:
            raise UnsupportedError(key)

    def input(self, index: int) -> Array:
        return self.inputs[index] if index < len(self.inputs) else None


@dataclass
class Problem:
    """A setting is a number, a list, an array or a flag; None and False are left out."""

    operation: str
    settings: dict[str, Any]
    # From the runner's results to the node's outputs, as far as it has them.
    arrange: Callable[[list[Array]], list[Array]] = field(default=lambda results: results)

    def write(self, folder: Path) -> None:
        folder.mkdir()
        lines = [self.operation]
        for key, value in self.settings.items():
            if isinstance(value, np.ndarray):
                np.save(folder / key, value)
            elif value is not None and value is not False:
                lines.append(" ".join([key, *(repr(float(x)) for x in np.ravel(value))]))
        (folder / "case.txt").write_text("\n".join(lines) + "\n")


def refuse_if(condition: object, what: str) -> None:
    if condition:
        raise UnsupportedError(what)


def window(node: Node) -> dict[str, Any]:
    rank = node.inputs[0].ndim - 2
    pads = node.get("pads", [0] * 2 * rank)
    return {
        "x": node.inputs[0],
        "window": node.get("kernel_shape"),
        "stride": node.get("strides", [1] * rank),
        "dilation": node.get("dilations", [1] * rank),
        "before": pads[:rank],
        "after": pads[rank:],
        "same": {"SAME_UPPER": 0, "SAME_LOWER": 1}.get(node.get("auto_pad")),
    }


def convolution(node: Node) -> Problem:
    x, w = node.inputs[:2]
    settings = window(node) | {"w": w, "bias": node.input(2), "groups": node.get("group", 1)}
    if node.operator == "Conv":
        return Problem("convolution", settings)
    extra = np.array(node.get("output_padding", [0] * (x.ndim - 2)))
    if wanted := node.get("output_shape"):  # ONNX's rule for the padding that gives it.
        reach = (np.array(w.shape[2:]) - 1) * settings["dilation"] + 1
        total = (np.array(x.shape[2:]) - 1) * settings["stride"] + reach + extra - wanted
        extra, total = extra + np.maximum(-total, 0), np.maximum(total, 0)
        settings |= {"before": list(total - total // 2), "after": list(total // 2), "same": None}
    return Problem("transposed_convolution", settings | {"output_padding": list(extra)})


def pooling(node: Node) -> Problem:
    refuse_if(len(node.outputs) > 1, "the output Indices")
    flags = {
        "ceil_mode": bool(node.get("ceil_mode")),
        "count_padding": bool(node.get("count_include_pad")),
    }
    return Problem(
        "max_pooling" if "Max" in node.operator else "average_pooling", window(node) | flags
    )


def norm(operation: str) -> Callable[[Node], Problem]:
    def translate(node: Node) -> Problem:
        node.require("training_mode", 0)  # Its running variance is biased, unlike PyTorch's.
        names = ["x", "scale", "bias", "running_mean", "running_variance"]
        rank = node.inputs[0].ndim
        settings = {
            "epsilon": node.get("epsilon", 1e-5),
            "groups": node.get("num_groups"),
            "last_axes": rank - node.get("axis", -1) % rank,
        }
        return Problem(operation, dict(zip(names, node.inputs, strict=False)) | settings)

    return translate


def local_response(node: Node) -> Problem:
    settings = {
        "size": node.get("size"),
        "alpha": node.get("alpha", 1e-4),
        "beta": node.get("beta", 0.75),
    }
    return Problem(
        "local_response_norm", settings | {"x": node.inputs[0], "offset": node.get("bias", 1)}
    )


def softmax(node: Node) -> Problem:
    return Problem(
        "softmax",
        {"x": node.inputs[0], "axis": node.get("axis", -1), "log": "Log" in node.operator},
    )


# In the order of the runner's list. GeluTanh stands for Gelu's approximation.
ACTIVATIONS = [
    "Relu",
    "LeakyRelu",
    "Sigmoid",
    "Tanh",
    "Elu",
    "Softplus",
    "Gelu",
    "GeluTanh",
    "Swish",
    "Mish",
]
OPERATORS = ["Add", "Sub", "Mul", "Div", "Min", "Max", "Pow"]
REDUCERS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "Min", "Max", "Prod", "L1", "L2")]


def activation(node: Node) -> Problem:
    if node.operator == "Swish":
        node.require("alpha", 1)
    kind = ACTIVATIONS.index(node.operator) + (node.get("approximate") == "tanh")
    alpha = node.get("alpha", 0.01 if node.operator == "LeakyRelu" else 1)
    return Problem("activation", {"x": node.inputs[0], "kind": kind, "alpha": alpha})


def binary(node: Node) -> Problem:
    refuse_if(len(node.inputs) != 2, "other than two inputs")
    x, w = node.inputs
    refuse_if(x.dtype != w.dtype, "inputs of two types")
    if node.operator == "MatMul":
        return Problem("matmul", {"x": x, "w": w})
    return Problem("arithmetic", {"x": x, "w": w, "kind": OPERATORS.index(node.operator)})


def gemm(node: Node) -> Problem:
    node.require("alpha", 1)
    node.require("beta", 1)
    x = node.inputs[0].T if node.get("transA") else node.inputs[0]
    w = node.inputs[1] if node.get("transB") else node.inputs[1].T
    addend, shape = node.input(2), (len(x), len(w))
    if addend is not None and addend.size == len(w) == addend.shape[-1]:
        return Problem("linear", {"x": x, "w": w, "bias": addend.ravel()})
    return Problem(
        "linear",
        {"x": x, "w": w, "residual": None if addend is None else np.broadcast_to(addend, shape)},
    )


def reduction(node: Node) -> Problem:
    x = node.inputs[0]
    settings = {"x": x, "keep": bool(node.get("keepdims", 1))}
    if node.operator.startswith("Arg"):
        node.require("select_last_index", 0)
        return Problem(
            "argmax", settings | {"axes": node.get("axis", 0), "least": node.operator == "ArgMin"}
        )
    axes = list(node.get("axes", []) if node.input(1) is None else node.input(1))
    axes = axes if node.get("noop_with_empty_axes") or axes else list(range(x.ndim))
    refuse_if(x.size == 0 and node.operator in ("ReduceMin", "ReduceMax"), "an extreme of nothing")
    return Problem("reduction", settings | {"axes": axes, "kind": REDUCERS.index(node.operator)})


def cross_entropy(node: Node) -> Problem:
    refuse_if(node.input(2) is not None, "the input weights")
    total = ["mean", "sum", "none"].index(node.get("reduction", "mean"))
    return Problem(
        "cross_entropy",
        {
            "x": node.inputs[0],
            "labels": node.inputs[1],
            "total": total,
            "ignored": node.get("ignore_index"),
        },
    )


def attention(node: Node) -> Problem:
    refuse_if(len(node.inputs) > 4, "the inputs past_key, past_value and nonpad_kv_seqlen")
    refuse_if(len(node.outputs) > 1, "the output qk_matmul_output")
    joined = node.inputs[0].ndim == 3
    heads = [node.get("q_num_heads"), *[node.get("kv_num_heads")] * 2]
    q, k, v = (
        x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2) if joined else x
        for x, count in zip(node.inputs, heads, strict=False)
    )
    settings = {
        "x": q,
        "k": k,
        "v": v,
        "scale": node.get("scale"),
        "causal": bool(node.get("is_causal")),
    }
    if (mask := node.input(3)) is not None:
        settings |= {"mask": mask.astype(np.uint8)} if mask.dtype == bool else {"bias": mask}
    return Problem(
        "attention",
        settings,
        lambda y: [y[0].swapaxes(1, 2).reshape(len(q), q.shape[2], -1)] if joined else y,
    )


def recurrent(node: Node) -> Problem:
    refuse_if(node.operator == "GRU", "linear_before_reset = 0")
    refuse_if(len(node.inputs) > 4, "the input P")
    direction = node.get("direction", "forward")
    refuse_if(direction == "reverse", "direction = reverse")
    batch_first, size = node.get("layout", 0), node.get("hidden_size")
    x = node.inputs[0] if batch_first else node.inputs[0].swapaxes(0, 1)
    order = [0, 2, 3, 1] if node.operator == "LSTM" else [0]  # ONNX has the output gate second.
    settings = {"x": x, "cell": 2 if node.operator == "LSTM" else 0, "hidden_size": size}
    for i, suffix in enumerate(["", "_reverse"][: len(node.inputs[1])]):
        biases = [] if node.input(3) is None else np.split(node.input(3)[i], 2)
        tensors = [node.inputs[1][i], node.inputs[2][i], *biases]
        for name, tensor in zip(
            ["weight_ih", "weight_hh", "bias_ih", "bias_hh"], tensors, strict=False
        ):
            gates = np.split(tensor, len(order))
            settings[f"{name}_l0{suffix}"] = np.concatenate([gates[gate] for gate in order])

    def arrange(results: list[Array]) -> list[Array]:
        y = results[0].reshape(*x.shape[:2], -1, size)
        if batch_first:
            return [y, *(state.swapaxes(0, 1) for state in results[1:])]
        return [y.transpose(1, 2, 0, 3), *results[1:]]

    return Problem("rnn", settings, arrange)


def dropout(node: Node) -> Problem:
    refuse_if(len(node.outputs) > 1, "the output mask")
    refuse_if(node.input(2) and node.input(1), "training_mode, with NumPy's random numbers")
    node.get("seed"), node.get("ratio")
    return Problem("dropout", {"x": node.inputs[0]})


def cast(node: Node) -> Problem:
    node.get("to")
    return Problem("conversion", {"x": node.inputs[0], "like": node.outputs[0]})


def affine_grid(node: Node) -> Problem:
    aligned = bool(node.get("align_corners"))
    size = list(node.inputs[1][2:])
    return Problem("affine_grid", {"x": node.inputs[0], "size": size, "aligned": aligned})


def grid_sample(node: Node) -> Problem:
    node.require("mode", "linear")
    padding = ["zeros", "border", "reflection"].index(node.get("padding_mode", "zeros"))
    settings = {"padding": padding, "aligned": bool(node.get("align_corners"))}
    return Problem("grid_sample", {"x": node.inputs[0], "grid": node.inputs[1]} | settings)


FAMILIES: dict[str, dict[str, Callable[[Node], Problem]]] = {
    "convolution": dict.fromkeys(["Conv", "ConvTranspose"], convolution),
    "pooling": dict.fromkeys(
        ["MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"], pooling
    ),
    "normalisation": {
        "BatchNormalization": norm("batch_norm"),
        "InstanceNormalization": norm("instance_norm"),
        "GroupNormalization": norm("group_norm"),
        "LayerNormalization": norm("layer_norm"),
        "RMSNormalization": norm("rms_norm"),
        "LRN": local_response,
    },
    "softmax": dict.fromkeys(["Softmax", "LogSoftmax"], softmax),
    "activation": dict.fromkeys(ACTIVATIONS, activation),
    "matmul": {"MatMul": binary, "Gemm": gemm},
    "arithmetic": dict.fromkeys(OPERATORS, binary),
    "reduction": dict.fromkeys([*REDUCERS, "ArgMax", "ArgMin"], reduction),
    "cross-entropy": {"SoftmaxCrossEntropyLoss": cross_entropy},
    "attention": {"Attention": attention},
    "recurrent": dict.fromkeys(["RNN", "LSTM", "GRU"], recurrent),
    "spatial transformer": {"AffineGrid": affine_grid, "GridSample": grid_sample},
    "dropout and conversion": {"Dropout": dropout, "Cast": cast},
}
FAMILY_OF = {operator: family for family, operators in FAMILIES.items() for operator in operators}


def translate(node: Node) -> Problem:
    typed = [node.inputs[0], node.outputs[0]] if node.operator == "Cast" else node.inputs[:1]
    for tensor in typed:
        refuse_if(
            tensor.dtype not in (np.float16, np.float32, np.float64), f"the type {tensor.dtype}"
        )
    problem = FAMILIES[FAMILY_OF[node.operator]][node.operator](node)
    refuse_if(node.attributes, ", ".join(node.attributes))
    return problem


def node_of(name: str, model: onnx.ModelProto, inputs: list[Array], outputs: list[Array]) -> Node:
    def arrays(values: list[Array]) -> Iterator[Array]:
        return (
            onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
            for x in values
        )

    graph, node = model.graph, model.graph.node[0]
    known = dict(
        zip([x.name for x in graph.initializer], arrays(list(graph.initializer)), strict=True)
    )
    known |= zip([x.name for x in graph.input if x.name not in known], arrays(inputs), strict=True)
    known |= zip([x.name for x in graph.output], arrays(outputs), strict=True)
    attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    return Node(
        name,
        node.op_type,
        attributes,
        [known.get(x) for x in node.input],
        [known.get(x) for x in node.output],
    )


def nodes() -> Iterator[Node]:
    """The cases of single operators that the library offers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        if (
            len(case.model.graph.node) == 1
            and case.model.graph.node[0].op_type in FAMILY_OF
            and "_expanded" not in case.name
        ):
            node = node_of(case.name, case.model, *case.data_sets[0])
            node.rtol, node.atol = case.rtol, case.atol
            yield node
    for folder in sorted(
        Path(onnx.__file__).parent.glob("backend/test/data/pytorch-converted/test_Conv*")
    ):
        x, y = (
            onnx.load_tensor(folder / "test_data_set_0" / f"{kind}_0.pb")
            for kind in ("input", "output")
        )
        yield node_of(folder.name, onnx.load(folder / "model.onnx"), [x], [y])
