"""PyTorch's side of onnx.cpp. As a program, onnx_models.py FOLDER exports those that it lacks."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from operands import DEVICE, Call, Json, Variants, operands_of
from torch_models import compiled, hand_fused

sys.path.append(str(Path(__file__).parent.parent / "tests" / "onnx"))
import architectures as small

TOKENS = 128


def classifier(name: str) -> small.Network:
    return small.images(torchvision.models.get_model(name), 224)


def detector() -> small.Network:
    parts = torchvision.models.detection.backbone_utils
    model = parts.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=torch.nn.BatchNorm2d
    )
    return small.images(small.Call(model, lambda m, x: tuple(m(x).values())), 512)


def sentences(batch: int) -> dict[str, torch.Tensor]:
    """As onnx.cpp has them. The last eighth of each is padding."""
    ids = (7919 * torch.arange(batch * TOKENS) % 30522).view(batch, TOKENS)
    return {"ids": ids, "mask": (torch.arange(TOKENS) < TOKENS * 7 // 8).long().repeat(batch, 1)}


def bert() -> small.Network:
    model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)
    call = small.Call(model, lambda m, ids, mask: m(input_ids=ids, attention_mask=mask)[0])
    return call, sentences(2), {0: "batch"}


def whisper() -> small.Network:
    """The encoder of whisper-tiny."""
    encoder = transformers.WhisperModel(transformers.WhisperConfig(decoder_layers=1)).encoder
    return small.first_result(encoder), {"features": torch.zeros(2, 80, 3000)}, {0: "batch"}


NETWORKS: dict[str, Callable[[], small.Network]] = {
    **{
        name: partial(classifier, name)
        for name in ("resnet50", "efficientnet_b0", "convnext_tiny", "vit_b_16")
    },
    "unet": lambda: small.images(small.UNet((64, 128, 256, 512, 1024)), 256),
    "detector": detector,
    "bert": bert,
    "whisper": whisper,
}


def network(name: str) -> small.Network:
    torch.manual_seed(1)
    model, inputs, axes = NETWORKS[name]()
    return small.with_lively_weights(model).requires_grad_(False), inputs, axes


def variants(case: Json) -> Variants:
    """PyTorch is given its inputs in half and channels last, and converts nothing."""
    name = case["problem"]["model"]

    @contextmanager
    def variant(prepare: Callable[[Any], Any]) -> Iterator[Call]:
        model = prepare(network(name)[0].to(DEVICE, torch.half, memory_format=torch.channels_last))
        inputs = [
            x.to(torch.half, memory_format=torch.channels_last) if x.ndim == 4 else x.half()
            for x in operands_of(case).values()
        ] or [x.to(DEVICE) for x in sentences(case["problem"]["batch"]).values()]

        def call() -> dict[str, torch.Tensor]:
            y = model(*inputs)
            return {"y": y[0] if isinstance(y, tuple) else y}

        with (
            torch.no_grad(),
            torch.backends.cudnn.flags(enabled=True, benchmark=True, benchmark_limit=0),
        ):
            yield call

    ways: Variants = {
        "eager": partial(variant, lambda model: model),
        "torch.compile": partial(variant, compiled),
    }
    if name == "resnet50":
        ways["hand-fused"] = partial(variant, hand_fused)
    return ways


def export_large(path: Path) -> None:
    """Sixteen linear layers, with ten times the weights of ResNet-50."""
    width, make = 4096, onnx.helper
    random = np.random.default_rng(1)
    weights = [
        onnx.numpy_helper.from_array((random.random((width, width), "f4") - 0.5) / 20, f"w{i}")
        for i in range(16)
    ]
    nodes = [make.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(16)]
    x, y = (make.make_tensor_value_info(f"x{i}", 1, ["batch", width]) for i in (0, 16))
    graph = make.make_graph(nodes, "large", [x], [y], weights)
    onnx.save(make.make_model(graph), path, save_as_external_data=True, location="large.onnx.data")


def export(path: Path) -> None:
    if path.stem == "large":
        export_large(path)
    else:
        torch.set_num_threads(2)
        small.export(network(path.stem), "dynamo", path)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    paths = [Path(sys.argv[1]) / f"{name}.onnx" for name in (*NETWORKS, "large")]
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(export, [path for path in paths if not path.exists()], 1)
