"""Small networks of many kinds, with random weights, and their export by PyTorch.

As a program: architectures.py FOLDER [NAME...] writes FOLDER/NAME-EXPORTER/model.onnx.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional

EXPORTERS = ["dynamo", "torchscript"]

# A model, its inputs by name, and the names of their variable axes.
Network = tuple[Any, dict[str, torch.Tensor], dict[int, str]]


class Call(nn.Module):  # type: ignore[misc,unused-ignore]
    """`function(model, *inputs)`, for models that take keywords or return dictionaries."""

    def __init__(self, model: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.model, *inputs)


class UNet(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, widths: tuple[int, ...] = (8, 16, 32)) -> None:
        super().__init__()
        layer = torchvision.ops.Conv2dNormActivation

        def block(inputs: int, outputs: int) -> Any:
            return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))

        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> Any:
        skipped = [self.down[0](x)]
        for block in self.down[1:]:
            skipped.append(block(functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), widen(x)], 1))
        return self.head(x)


def images(model: Any, side: int = 32, channels: int = 3) -> Network:
    return model, {"image": torch.randn(2, channels, side, side)}, {0: "batch"}


def from_timm(name: str, side: int = 32, /, **settings: Any) -> Callable[[], Network]:
    return lambda: images(timm.create_model(name, num_classes=10, **settings), side)


def transformer(kind: str, model_class: str = "AutoModel", /, **settings: Any) -> Any:
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(kind, **sizes | settings)
    return getattr(transformers, model_class).from_config(config)


def text(kind: str, model_class: str = "AutoModel", **settings: Any) -> Callable[[], Network]:
    def make() -> Network:
        usual = {"vocab_size": 99, "intermediate_size": 64, "use_cache": False}
        model = transformer(kind, model_class, **usual | settings)
        mask = (torch.arange(12) < torch.tensor([[12], [7]])).long()
        return (
            Call(model, lambda m, ids, mask: m(input_ids=ids, attention_mask=mask)[0]),
            {"ids": torch.randint(3, 99, (2, 12)), "mask": mask},
            {0: "batch", 1: "tokens"},
        )

    return make


def first_result(model: Any) -> Any:
    return Call(model, lambda m, x: m(x)[0])


def detector() -> Network:
    """A backbone, and a feature pyramid as its neck."""
    body = timm.create_model("resnet10t", features_only=True, channels=(8, 16, 24, 32))
    neck = torchvision.ops.FeaturePyramidNetwork(body.feature_info.channels()[2:], 16)

    def pyramid(parts: Any, x: torch.Tensor) -> Any:
        return tuple(parts[1](dict(zip("abc", parts[0](x)[2:], strict=True))).values())

    return images(Call(nn.ModuleList([body, neck]), pyramid), 64)


def segmenter() -> Network:
    head = torchvision.models.segmentation.deeplabv3.ASPP(16, [2, 4], 16)
    enlarge = nn.Upsample(scale_factor=4, mode="bilinear")
    return images(nn.Sequential(nn.Conv2d(3, 16, 7, 4, 3), head, nn.Conv2d(16, 5, 1), enlarge))


def upscaler() -> Network:
    first = [nn.ReflectionPad2d(2), nn.Conv2d(3, 16, 5), nn.InstanceNorm2d(16), nn.PReLU(16)]
    second = [nn.Conv2d(16, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.Mish(), nn.PixelShuffle(2)]
    return images(nn.Sequential(*first, *second, nn.Upsample(scale_factor=1.5, mode="bicubic")), 12)


def whisper() -> Network:
    sizes = {"encoder_ffn_dim": 64, "decoder_attention_heads": 4, "max_source_positions": 20}
    encoder = transformer("whisper", **sizes).encoder
    return first_result(encoder), {"features": torch.randn(2, 80, 40)}, {0: "batch"}


def wav2vec2() -> Network:
    sizes = {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "intermediate_size": 64}
    model = transformer("wav2vec2", **sizes, num_conv_pos_embedding_groups=2)
    mask = (torch.arange(4000) < torch.tensor([[4000], [2500]])).long()
    call = Call(model, lambda m, x, mask: m(x, attention_mask=mask)[0])
    return call, {"samples": torch.randn(2, 4000), "mask": mask}, {0: "batch"}


def folded() -> Network:
    """Overlapping patches, as in VOLO."""
    window = {"kernel_size": 3, "padding": 1, "stride": 2}
    return images(
        nn.Sequential(nn.Unfold(**window), nn.Conv1d(27, 36, 1), nn.Fold((32, 32), **window))
    )


def recurrent(kind: Any) -> Network:
    model = kind(20, 16, 2, batch_first=True, bidirectional=True)
    return first_result(model), {"frames": torch.randn(2, 9, 20)}, {0: "batch"}


def segformer() -> Network:
    sizes = {"hidden_sizes": [8, 16, 16, 32], "num_attention_heads": [1, 2, 2, 4]}
    model = transformer("segformer", "AutoModelForSemanticSegmentation", **sizes, depths=[1] * 4)
    return images(first_result(model), 64)


VISION = torchvision.models
NARROW = {"depths": (1, 1, 1, 1), "dims": (8, 16, 24, 32)}
NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet": from_timm("resnet14t", channels=(8, 8, 16, 16)),
    "efficientnet": from_timm("test_efficientnet"),
    "mobilenet_v3": from_timm("tf_mobilenetv3_small_075", 33),
    "convnext_v2": from_timm("convnextv2_atto", **NARROW),
    "nfnet": from_timm("test_nfnet"),
    "vit": from_timm("test_vit", img_size=32, patch_size=8, depth=2),
    "cait": from_timm("cait_xxs24_224", img_size=32, embed_dim=32, depth=1),
    "folded": folded,
    "mixer": lambda: images(timm.models.MlpMixer(10, 32, 3, 8, 2, 32)),
    "poolformer": lambda: images(timm.models.MetaFormer(num_classes=10, **NARROW)),
    "swin": lambda: images(VISION.SwinTransformer([2, 2], 8, [2, 1], [2, 2], [4, 4]), 20),
    "densenet": lambda: images(VISION.DenseNet(8, (2, 3), 16, num_classes=10)),
    "shufflenet": lambda: images(VISION.ShuffleNetV2([2, 2, 2], [8, 16, 32, 48, 64], 10)),
    "unet": lambda: images(UNet()),
    "detector": detector,
    "segmenter": segmenter,
    "segformer": segformer,
    "upscaler": upscaler,
    "bert": text("bert"),
    "roberta": text("roberta"),
    "deberta": text("deberta-v2", relative_attention=True, pos_att_type=["p2c", "c2p"]),
    "gpt2": text("gpt2"),
    "llama": text("llama", num_key_value_heads=2),
    "t5": text("t5", "AutoModelForTextEncoding", d_kv=8, d_ff=64),
    "whisper": whisper,
    "wav2vec2": wav2vec2,
    "lstm": lambda: recurrent(nn.LSTM),
    "gru": lambda: recurrent(nn.GRU),
}


def with_lively_weights(model: Any) -> Any:
    """A fresh network has biases of 0, and scales of 0 or 1, behind which mistakes would hide."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point() or "inv_freq" in name:
            continue
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.squeeze().ndim <= 1:
            tensor.normal_(0 if name.endswith(("bias", "mean")) else 0.8, 0.1)
        else:
            tensor.normal_(0, 1.2 * tensor[0].numel() ** -0.5)
    return model.eval()


def export(network: Network, exporter: str, path: Path) -> None:
    model, inputs, axes = network
    settings: dict[str, Any] = {"dynamic_axes": dict.fromkeys(inputs, axes), "opset_version": 18}
    if exporter == "dynamo":
        shapes = (axes,) * len(inputs)
        settings = {"dynamic_shapes": (shapes,) if isinstance(model, Call) else shapes}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            dynamo=exporter == "dynamo",
            verbose=False,
            **settings,
        )


def write(name: str, exporter: str, folder: Path) -> None:
    """The model, and 0.npy, 1.npy... for its inputs, at another batch size than the exporter's."""
    torch.manual_seed(1)
    model, inputs, axes = NETWORKS[name]()
    folder.mkdir(parents=True, exist_ok=True)
    export((with_lively_weights(model), inputs, axes), exporter, folder / "model.onnx")
    for i, tensor in enumerate(inputs.values()):
        np.save(folder / str(i), torch.cat([tensor, tensor[:1].flip(-1)]).numpy())


if __name__ == "__main__":
    for chosen in sys.argv[2:] or NETWORKS:
        for how in EXPORTERS:
            write(chosen, how, Path(sys.argv[1]) / f"{chosen}-{how}")
