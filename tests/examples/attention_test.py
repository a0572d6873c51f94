"""The attention example, which prints the same values with and without a GPU."""

import os
import subprocess

import numpy as np
import pytest


def run(bin_dir, **environment):
    return subprocess.check_output(
        [bin_dir / "attention"], env=os.environ | environment, text=True, timeout=300
    )


def first_token(output):
    return np.array(output.partition("The first token:")[2].split(), dtype=float)


@pytest.fixture(scope="module")
def output(bin_dir):
    return run(bin_dir)


@pytest.fixture(scope="module")
def host_output(bin_dir):
    return run(bin_dir, CUDA_VISIBLE_DEVICES="")


def test_the_layer_has_eight_heads_biases_and_its_own_scale(output):
    assert output.splitlines()[0] == (
        "multi_head_attention<float>: query [32,10,15], 8 heads of 15, projection biases, "
        "output [32,10,15], scale 0.1"
    )


def test_the_output_is_finite_and_not_zero(output):
    assert "4800 of 4800 outputs are not zero" in output
    token = first_token(output)
    assert token.shape == (15,)
    assert 0.01 < np.abs(token).max() < 10


def test_without_a_gpu_it_says_so_and_claims_no_comparison(host_output):
    assert "There is no GPU" in host_output
    assert "Against the reference" not in host_output


@pytest.mark.gpu
def test_the_gpus_output_matches_the_reference(output, host_output):
    assert "Against the reference: all 4800 elements match" in output
    np.testing.assert_allclose(first_token(output), first_token(host_output), atol=1e-4)
