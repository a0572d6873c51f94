"""Checks and times PyTorch's ways to do a case, by the methods of harness.hpp."""

import gc
import json
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
import torch_decode
import torch_problems
from operands import DEVICE, Json, Variants, disagreement, named_noise


@dataclass
class Outcome:
    microseconds: float | None = None
    peak_bytes: int = 0  # The most that one call holds: weights, operands and workspace.
    remark: str = ""  # Why it has no time.
    disagrees: bool = False


def microseconds(call: Callable[[], object], calls: int) -> float:
    call()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()  # torch.cuda.graph would collect all garbage, which takes far longer.
    try:
        for _ in range(calls):
            call()
    finally:
        graph.capture_end()

    def replay() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000

    time.sleep(min(25 * replay(), 1e5) / 1e6)
    graph.replay()
    return min(replay() for _ in range(5)) / calls


def cold_microseconds(call: Callable[[], object], calls: int) -> float:
    evict = torch.empty(128 << 20, dtype=torch.uint8, device=DEVICE).zero_
    return microseconds(lambda: (evict(), call()), calls) - microseconds(evict, calls)


def variants(case: Json) -> Variants:
    if case["problem"]["op"] == "decode":
        return torch_decode.variants(case)
    if case["problem"].get("from") == "training":
        import torch_training  # It needs torchvision.

        return torch_training.variants(case)
    if case["problem"]["op"] != "model":
        return torch_problems.variants(case)
    if case["problem"].get("from") == "onnx":
        import onnx_models  # It needs transformers too.

        return onnx_models.variants(case)
    import torch_models  # It needs torchvision.

    only = case["problem"].get("only", "")
    return {name: way for name, way in torch_models.variants(case).items() if only in name}


@cache
def own_stream() -> Any:
    """Backward runs on its forward's stream, so both must be on the one that is captured."""
    return torch.cuda.Stream()


def measure(
    case: Json, name: str, turn: Callable[[], AbstractContextManager[Any]] = nullcontext
) -> Outcome:
    """Sets the variant up and checks it, and then times it in its `turn`."""
    if "peak_bytes" in case:
        gc.collect()
    try:
        with torch.cuda.stream(own_stream()):
            named_noise("", [1])  # So that the noise itself is not counted.
            before = torch.cuda.memory_allocated()
            with variants(case)[name]() as call:
                if difference := disagreement(case, call()):
                    return Outcome(remark=difference, disagrees=True)
                torch.cuda.reset_peak_memory_stats()
                call()
                peak = torch.cuda.max_memory_allocated() - before
                with turn():
                    timer = cold_microseconds if case.get("cold") else microseconds
                    return Outcome(timer(call, case["calls"]), peak)
    except RuntimeError as error:
        return Outcome(remark=str(error).partition("\n")[0])


def measure_among_others(case: Json, name: str, all_ready: Any, gpu: Any) -> Outcome:
    """Times nothing while another process may be using the GPU."""
    waited = False

    def turn() -> Any:
        nonlocal waited
        torch.cuda.synchronize()
        all_ready.wait()
        waited = True
        return gpu

    try:
        return measure(case, name, turn)
    finally:
        if not waited:
            all_ready.wait()


class Peers:
    """Compiling a model takes minutes, so as many are compiled side by side as there are cores."""

    def __init__(self, cases: list[Json]) -> None:
        self.known: dict[tuple[str, str], Outcome] = {}
        models = [case for case in cases if case.get("problem", {}).get("op") == "model"]
        jobs = [(case, name) for case in models for name in variants(case) if "compile" in name]
        context = multiprocessing.get_context("spawn")
        while jobs:
            some, jobs = jobs[: context.cpu_count()], jobs[context.cpu_count() :]
            with context.Manager() as shared, ProcessPoolExecutor(len(some), context) as pool:
                run = partial(
                    measure_among_others, all_ready=shared.Barrier(len(some)), gpu=shared.Lock()
                )
                for job, outcome in zip(some, pool.map(run, *zip(*some, strict=True)), strict=True):
                    self.known[self.key(*job)] = outcome

    @staticmethod
    def key(case: Json, name: str) -> tuple[str, str]:
        return json.dumps([case["problem"], case["results"], case.get("cold")]), name

    def outcomes(self, case: Json) -> dict[str, Outcome]:
        if case["problem"]["op"] == "first_result":
            import torch_models

            return {"eager": Outcome(torch_models.first_result())}
        return {
            name: self.known.get(self.key(case, name)) or measure(case, name)
            for name in variants(case)
        }


@cache
def ceilings() -> dict[str, float]:
    """Bytes and FLOP per microsecond, of a large negation and of large matrix products."""
    with torch.cuda.stream(own_stream()):
        source = named_noise("x", [1 << 28])
        # A copy would become a graph's memcpy node, which is slower than a kernel.
        negate = partial(torch.neg, source, out=torch.empty_like(source))
        rates = {"bytes": 2 * source.nbytes / microseconds(negate, 5)}
        before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, True
        for unit, dtype in {"half": torch.half, "tf32": torch.float}.items():
            a = named_noise("x", [4096, 4096]).to(dtype)
            rates[unit] = 2 * 4096**3 / microseconds(partial(torch.mm, a, a.T), 5)
        torch.backends.cuda.matmul.allow_tf32 = before
    return rates
