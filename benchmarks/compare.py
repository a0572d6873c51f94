"""Has PyTorch do the cases that safednn_bench wrote, and prints the tables and the ratios.

Usage: compare.py FILE [CHART.svg]. scripts/bench runs it, and figures.hpp describes the file.
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import chart

try:
    import torch
    from torch_timing import Peers, ceilings

    HAS_CUDA_TORCH = torch.cuda.is_available()
except (ImportError, OSError):
    HAS_CUDA_TORCH = False

Json = dict[str, Any]


def over_floor(case: Json) -> str:
    """safednn's time over the longer of those that its bytes and its arithmetic need."""
    if "bytes" not in case:
        return ""
    memory, arithmetic = (
        case["bytes"] / ceilings()["bytes"],
        case["flop"] / ceilings()[case["unit"]],
    )
    kind = "memory" if memory > arithmetic else "arithmetic"
    return f"{case['microseconds'] / max(memory, arithmetic):5.1f}x the {kind} floor"


def peer_times(case: Json, peers: "Peers | None") -> dict[str, float]:
    """None at all, if one of PyTorch's ways computes something else."""
    if "peer" in case or peers is None:
        return {case["peer"]: case["peer_microseconds"]}
    outcomes = peers.outcomes(case)
    for name, outcome in outcomes.items():
        if outcome.remark:
            print(f"  {case['name']}: {name}: {outcome.remark}")
        elif "peak_bytes" in case:
            ours, theirs = case["peak_bytes"] / 1e6, outcome.peak_bytes / 1e6
            print(f"  peak device memory: safednn {ours:.0f} MB, {name} {theirs:.0f} MB")
    if any(outcome.disagrees for outcome in outcomes.values()):
        return {}
    return {name: one.microseconds for name, one in outcomes.items() if one.microseconds}


def cell(case: Json, elapsed: float) -> str:
    rate = f"{case['flop'] / elapsed / 1e6:.0f}" if "flop" in case else ""
    return f"{elapsed:11.1f} {rate:>7}"


def compare(name: str, cases: list[Json], peers: "Peers | None") -> list[float]:
    """Prints a figure's table, and returns its cases' ratios if every case has a peer."""
    print(f"\n{name:<62}{'safednn us':>11} TFLOP/s{'peer us':>11} TFLOP/s  ratio  fastest peer")
    ratios = []
    for case in cases:
        ranking = sorted(peer_times(case, peers).items(), key=lambda item: item[1])
        row = f"  {case['name']:<60}{cell(case, case['microseconds'])}"
        if not ranking:
            print(f"{row}  no peer ran and agreed")
            continue
        (winner, best), *others = ranking
        ratios.append(best / case["microseconds"])
        print(f"{row}{cell(case, best)}{ratios[-1]:7.3f}  {winner} {over_floor(case)}")
        if others:
            print("      slower:", ", ".join(f"{peer} {us:.1f}" for peer, us in others))
    return ratios if len(ratios) == len(cases) else []


def print_ratios(figure: Json, ratios: list[float], picture: Path | None) -> None:
    if not ratios:
        print(f"no {figure['ratio']}: a case has no peer")
        return
    cases = list(zip(figure["cases"], ratios, strict=True))
    print(f"ratio {figure['ratio']} {geometric_mean(ratios):.3f}")
    if figure["worst"]:
        least = min(ratio for case, ratio in cases if case.get("in_worst", True))
        print(f"ratio {figure['worst']} {least:.3f}")
    if figure["ratio"] == "conv_default_vs_torch":
        rates = ceilings()
        print(
            f"  floors: {rates['bytes'] / 1e3:.0f} GB/s, {rates['half'] / 1e6:.0f} TFLOP/s "
            f"in half, {rates['tf32'] / 1e6:.0f} in TF32"
        )
        if picture:
            picture.write_text(chart.svg([(case["name"], ratio) for case, ratio in cases]))


def main(path: Path, picture: Path | None = None) -> int:
    figures = [json.loads(line) for line in path.read_text().splitlines()]
    peers = None
    if HAS_CUDA_TORCH:
        ours, theirs = figures[0]["cudnn"], torch.backends.cudnn.version()
        print(f"\nsafednn on cuDNN {ours}, PyTorch {torch.__version__} on cuDNN {theirs}")
        if ours != theirs:
            print("warning: the cuDNN versions differ, so the ratios compare those too")
        peers = Peers([case for figure in figures for case in figure["cases"]])
    else:
        print("\npython3 has no PyTorch with CUDA, so the ratios against it are left out")
        figures = [f for f in figures if all("peer" in case for case in f["cases"])]
    results = [(figure, compare(figure["ratio"], figure["cases"], peers)) for figure in figures]
    print()
    for figure, ratios in results:
        print_ratios(figure, ratios, picture)
    return int(not all(ratios for _, ratios in results))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(*map(Path, sys.argv[1:])))
