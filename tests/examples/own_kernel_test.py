"""The own_kernel example, which nvcc compiles."""

import subprocess

import pytest


@pytest.mark.gpu
def test_a_kernel_between_two_operations_runs_in_order(bin_dir):
    if not (bin_dir / "own_kernel").exists():
        pytest.skip("own_kernel was not built: it needs nvcc")
    output = subprocess.check_output([bin_dir / "own_kernel"], text=True, timeout=300)
    assert [line.partition(";")[0] for line in output.splitlines()] == [
        "Directly: all 28800 elements match",
        "From a graph: all 28800 elements match",
    ]
