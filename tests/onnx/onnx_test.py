"""ONNX's operator tests, on the reference and on the GPU. With -s, it prints the counts."""

import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

CORE = ["convolution", "pooling", "normalisation", "softmax", "activation", "matmul"]


@pytest.fixture
def cases(monkeypatch, bin_dir):
    pytest.importorskip("onnx")
    if not (bin_dir / "onnx_runner").exists():
        pytest.skip("onnx_runner is not built with the sanitizers")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import onnx_cases

    return onnx_cases


def fault_in(folder, node, problem):
    if (folder / "error.txt").exists():
        return (folder / "error.txt").read_text()
    results = problem.arrange([np.load(file) for file in sorted(folder.glob("out?.npy"))])
    try:
        assert len(results) >= len(node.outputs), "an output is missing"
        for result, expected in zip(results, node.outputs, strict=False):
            if expected is not None:
                np.testing.assert_allclose(
                    result.astype(expected.dtype), expected, node.rtol, node.atol, strict=True
                )
    except AssertionError as error:
        return str(error)
    return None


@pytest.mark.parametrize("where", ["reference", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_no_case_is_wrong_and_most_pass(cases, bin_dir, tmp_path, where):
    problems, listed, counts = {}, defaultdict(Counter), Counter()
    for node in cases.nodes():
        family = cases.FAMILY_OF[node.operator]
        counts[family] += 1
        try:
            problem = cases.translate(node)
        except cases.UnsupportedError as what:
            listed[family][str(what)] += 1
            continue
        problem.write(tmp_path / node.name)
        problems[tmp_path / node.name] = node, problem
    shares = [list(problems)[i::4] for i in range(4)]
    runs = [subprocess.Popen([bin_dir / "onnx_runner", where, *share]) for share in shares]
    assert [run.wait(timeout=600) for run in runs] == [0] * len(runs)

    wrong = [
        f"{folder.name}: {fault}"
        for folder, case in problems.items()
        if (fault := fault_in(folder, *case))
    ]
    assert not wrong, "\n".join(wrong)
    for family, count in sorted(counts.items()):
        print(f"{family}: {count - listed[family].total()} of {count} pass; {dict(listed[family])}")
    assert all(counts[family] > 0 for family in cases.FAMILIES)
    assert sum(listed[family].total() for family in CORE) <= 0.15 * sum(
        counts[family] for family in CORE
    )
