"""Times PyTorch on the cases that safednn_bench wrote, and prints the tables and the ratios.

Usage: compare.py FILE [CHART.svg]. scripts/bench runs it, and figures.hpp describes the file.
"""

import gc
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import chart

try:
    import torch
    import torch_layers
    import torch_models
    from torch.nn.attention import SDPBackend, sdpa_kernel

    HAS_CUDA_TORCH = torch.cuda.is_available()
except (ImportError, OSError):
    HAS_CUDA_TORCH = False

Call = Callable[[], object]
# The ways in which PyTorch can solve a problem. Each sets itself up, and gives the call to time.
Variants = dict[str, Callable[[], AbstractContextManager[Call]]]

FUSED_BACKENDS = {
    "cuDNN": "CUDNN_ATTENTION",
    "flash": "FLASH_ATTENTION",
    "memory-efficient": "EFFICIENT_ATTENTION",
}
DEVICE = "cuda"


def microseconds(call: Call, calls: int) -> float:
    """The method of harness.hpp: a rest, a warm-up, and the best of five replays of a graph."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(calls):
            call()
    torch.cuda.synchronize()
    time.sleep(0.1)
    graph.replay()
    times: list[float] = []
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / calls)
    return min(times)


def normal(shape: tuple[int, ...], dtype: "torch.dtype", seed: int) -> "torch.Tensor":
    # A failed capture leaves the default generator unusable.
    generator = torch.Generator(DEVICE).manual_seed(seed)
    return torch.randn(shape, dtype=dtype, device=DEVICE, generator=generator)


def attention(
    batch: int, heads: int, tokens: int, head_size: int, causal: bool, backward: bool
) -> Variants:
    shape = (batch, heads, tokens, head_size)
    *qkv, d_o = (normal(shape, torch.bfloat16, seed) for seed in range(4))

    @contextmanager
    def variant(backend: str) -> Iterator[Call]:
        inputs = [tensor.detach().requires_grad_(backward) for tensor in qkv]
        forward = partial(
            torch.nn.functional.scaled_dot_product_attention, *inputs, is_causal=causal
        )
        with sdpa_kernel(getattr(SDPBackend, backend)):
            if backward:
                yield partial(torch.autograd.grad, forward(), inputs, d_o, retain_graph=True)
            else:
                yield forward

    return {name: partial(variant, backend) for name, backend in FUSED_BACKENDS.items()}


def multi_head_attention(batch: int, tokens: int, width: int, heads: int) -> Variants:
    x = normal((batch, tokens, width), torch.half, 0)
    layer = torch.nn.MultiheadAttention(width, heads, batch_first=True)
    layer.to(DEVICE, torch.half).eval().requires_grad_(False)
    for seed, parameter in enumerate(layer.parameters(), 1):
        parameter.copy_(normal(parameter.shape, torch.half, seed) * width**-0.5)

    @contextmanager
    def variant(fast_path: bool, backend: str) -> Iterator[Call]:
        torch.backends.mha.set_fastpath_enabled(fast_path)
        with torch.no_grad(), sdpa_kernel(getattr(SDPBackend, backend)):
            yield partial(layer, x, x, x, need_weights=False)

    return {
        f"{path} path with {name}": partial(variant, path == "fast", backend)
        for path in ("fast", "ordinary")
        for name, backend in {**FUSED_BACKENDS, "math": "MATH"}.items()
    }


def convolution(
    x: list[int],
    w: list[int],
    padding: list[int],
    stride: list[int],
    groups: int,
    half: bool,
    call: str,
) -> Variants:
    dtype, order = (
        (torch.half, torch.channels_last) if half else (torch.float, torch.contiguous_format)
    )

    def operand(shape: list[int], seed: int) -> "torch.Tensor":
        # Only a new tensor gets the format's strides where it has one channel or one pixel.
        tensor = torch.empty(shape, dtype=dtype, device=DEVICE, memory_format=order)
        return tensor.copy_(normal(tuple(shape), dtype, seed))

    @contextmanager
    def variant() -> Iterator[Call]:
        image, weight = operand(x, 1), operand(w, 2)
        geometry = (stride, padding, [1, 1], False, [0, 0], groups)
        forward = partial(torch.convolution, image, weight, None, *geometry)
        with torch.backends.cudnn.flags(
            enabled=True, benchmark=True, benchmark_limit=10, allow_tf32=True
        ):
            y = forward()
            dy = y.copy_(normal(y.shape, dtype, 3))  # In the layout that PyTorch likes.
            wanted = [call == "backward_data", call == "backward_filter", False]
            backward = partial(
                torch.ops.aten.convolution_backward, dy, image, weight, None, *geometry, wanted
            )
            yield forward if call == "forward" else backward

    return {"cudnn.benchmark": variant}


@cache
def ceilings() -> dict[str, float]:
    """Bytes and FLOP per microsecond, of a large negation and of large matrix products."""
    with torch.cuda.stream(torch.cuda.Stream()):
        source = normal((1 << 28,), torch.float, 0)
        # A copy would become a graph's memcpy node, which is slower than a kernel.
        negate = partial(torch.neg, source, out=torch.empty_like(source))
        rates = {"bytes": 2 * source.nbytes / microseconds(negate, 5)}
        before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, True
        for unit, dtype in {"half": torch.half, "tf32": torch.float}.items():
            a = normal((4096, 4096), dtype, 0)
            rates[unit] = 2 * 4096**3 / microseconds(partial(torch.mm, a, a.T), 5)
        torch.backends.cuda.matmul.allow_tf32 = before
    return rates


def over_floor(case: dict[str, Any]) -> str:
    """safednn's time over the longer of those that its bytes and its arithmetic need."""
    if "bytes" not in case:
        return ""
    memory, arithmetic = (
        case["bytes"] / ceilings()["bytes"],
        case["flop"] / ceilings()[case["unit"]],
    )
    kind = "memory" if memory > arithmetic else "arithmetic"
    return f"{case['microseconds'] / max(memory, arithmetic):5.1f}x the {kind} floor"


PROBLEMS: dict[str, Callable[..., Variants]] = {
    "attention": attention,
    "convolution": convolution,
    "encoder": lambda batch: torch_models.encoder(batch),
    "layer": lambda **arguments: torch_layers.layer(**arguments),
    "lenet": lambda: torch_layers.lenet(),
    "multi_head_attention": multi_head_attention,
    "resnet50": lambda batch: torch_models.resnet50(batch),
}


def print_peak(case: dict[str, Any], peer: str, call: Call, before: int) -> None:
    """The most that each side holds in one call: weights, operands and workspace."""
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    call()
    ours, theirs = case["peak_bytes"] / 1e6, (torch.cuda.max_memory_allocated() - before) / 1e6
    print(f"  peak device memory: safednn {ours:.0f} MB, {peer} {theirs:.0f} MB")


def peer_times(case: dict[str, Any]) -> dict[str, float]:
    if "peer" in case:
        return {case["peer"]: case["peer_microseconds"]}
    if case["torch"] == "first_pass":
        return torch_models.first_pass()
    times = {}
    # Backward runs on its forward's stream, so both must be on the one that is captured.
    with torch.cuda.stream(torch.cuda.Stream()):
        for name, variant in PROBLEMS[case["torch"]](**case["arguments"]).items():
            if "peak_bytes" in case:
                torch.compiler.reset()
                gc.collect()
            before = torch.cuda.memory_allocated()
            try:
                with variant() as call:
                    times[name] = microseconds(call, case["calls"])
                    if "peak_bytes" in case:
                        print_peak(case, name, call, before)
                del call
            except RuntimeError as error:
                reason = str(error).partition("\n")[0]
                print(f"  {case['name']}: skipped {name}: {reason}")
    return times


def cell(case: dict[str, Any], elapsed: float) -> str:
    rate = f"{case['flop'] / elapsed / 1e6:.0f}" if "flop" in case else ""
    return f"{elapsed:11.1f} {rate:>7}"


def compare(name: str, cases: list[dict[str, Any]]) -> list[float]:
    """Prints a figure's table, and returns its cases' ratios if every case has a peer."""
    print(f"\n{name:<54}{'safednn us':>11} TFLOP/s{'peer us':>11} TFLOP/s  ratio  fastest peer")
    ratios = []
    for case in cases:
        ranking = sorted(peer_times(case).items(), key=lambda item: item[1])
        row = f"  {case['name']:<52}{cell(case, case['microseconds'])}"
        if not ranking:
            print(f"{row}  no peer ran")
            continue
        (winner, best), *others = ranking
        ratios.append(best / case["microseconds"])
        print(f"{row}{cell(case, best)}{ratios[-1]:7.3f}  {winner} {over_floor(case)}")
        if others:
            print("      slower:", ", ".join(f"{peer} {us:.1f}" for peer, us in others))
    return ratios if len(ratios) == len(cases) else []


def main(path: Path, picture: Path | None = None) -> int:
    figures = [json.loads(line) for line in path.read_text().splitlines()]
    if HAS_CUDA_TORCH:
        ours, theirs = figures[0]["cudnn"], torch.backends.cudnn.version()
        print(f"\nsafednn on cuDNN {ours}, PyTorch {torch.__version__} on cuDNN {theirs}")
        if ours != theirs:
            print("warning: the cuDNN versions differ, so the ratios compare those too")
    else:
        print("\npython3 has no PyTorch with CUDA, so the ratios against it are left out")
        figures = [f for f in figures if all("peer" in case for case in f["cases"])]
    results = [(figure, compare(figure["ratio"], figure["cases"])) for figure in figures]
    print()
    for figure, ratios in results:
        if not ratios:
            print(f"no {figure['ratio']}: a case has no peer")
            continue
        print(f"ratio {figure['ratio']} {geometric_mean(ratios):.3f}")
        if figure["worst"]:
            print(f"ratio {figure['worst']} {min(ratios):.3f}")
        if figure["ratio"] == "conv_vs_torch":
            rates = ceilings()
            print(
                f"  floors: {rates['bytes'] / 1e3:.0f} GB/s, {rates['half'] / 1e6:.0f} TFLOP/s "
                f"in half, {rates['tf32'] / 1e6:.0f} in TF32"
            )
            if picture:
                names = [case["name"] for case in figure["cases"]]
                picture.write_text(chart.svg(list(zip(names, ratios, strict=True))))
    return int(not all(ratios for _, ratios in results))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(*map(Path, sys.argv[1:])))
