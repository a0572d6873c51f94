"""The pooling example, which prints the same values with and without a GPU."""

import os
import subprocess

import numpy as np
import pytest


def run(bin_dir, **environment):
    return subprocess.check_output(
        [bin_dir / "pooling"], env=os.environ | environment, text=True, timeout=300
    )


@pytest.fixture(scope="module")
def output(bin_dir):
    return run(bin_dir)


@pytest.mark.parametrize(
    ("name", "reduce", "size", "pad"),
    [("max", np.nanmax, 2, 0), ("max", np.nanmax, 3, 1), ("average", np.nanmean, 3, 1)],
)
def test_the_printed_result_equals_numpys(output, name, reduce, size, pad):
    padded = np.pad(np.arange(32.0).reshape(4, 8) * 13 % 32, pad, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size))[::2, ::2]
    heading = f"{name}_pooling<float>: input [1,3,4,8], window [{size},{size}], output [1,3,2,4]"
    [section] = [section for section in output.split("\n\n") if section.startswith(heading)]
    printed = np.loadtxt(section.splitlines()[1:])
    np.testing.assert_allclose(printed, reduce(windows, axis=(2, 3)), rtol=1e-3)


def test_ranks_3_and_5_are_refused_with_the_fix(output):
    assert "input is [3,4,8]. Add a leading 1 for the batch, or give a 1-D window." in output
    assert "input is [1,1,3,4,8]. Drop the leading 1, or give a 3-D window." in output


def test_without_a_gpu_it_says_so_and_prints_the_same(bin_dir, output):
    notice, _, rest = run(bin_dir, CUDA_VISIBLE_DEVICES="").partition("\n\n")
    assert "There is no GPU" in notice
    assert output.endswith(rest)


@pytest.mark.gpu
def test_a_gpu_is_used_where_there_is_one(output):
    assert "There is no GPU" not in output
