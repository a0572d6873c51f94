"""The three examples on descriptors, and the attention on a caller's packed buffer."""

import os
import re
import subprocess

import numpy as np
import pytest

NAMES = ["descriptor_convolution", "descriptor_pooling", "descriptor_attention", "packed_attention"]


def run(program, **environment):
    return subprocess.run(
        [program], env=os.environ | environment, text=True, capture_output=True, timeout=300
    )


def lines_of(program, **environment):
    result = run(program, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def numbers(line):
    return np.array(line.partition(":")[2].split(), dtype=float)


@pytest.mark.parametrize("name", NAMES)
def test_without_a_gpu_each_says_so(bin_dir, name):
    result = run(bin_dir / name, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert result.stderr.startswith(f"{name}: ")
    assert "GPU" in result.stderr


@pytest.mark.gpu
def test_the_convolution_keeps_each_limit_and_its_choices(bin_dir, tmp_path):
    cache = tmp_path / "plans"
    lines = lines_of(bin_dir / "descriptor_convolution", SAFEDNN_PLAN_CACHE=str(cache))
    assert lines[0] == "[8,32,28,28] * [64,32,3,3] = [8,64,28,28]"
    for line, limit in zip(lines[1:], [0, 8 << 20], strict=True):
        within, _, takes, corner, blended = map(int, re.findall(r"\d+", line))
        assert takes <= within == limit
        assert (corner, blended) == (4 * 32, 2.5 * 4 * 32)
    stored = cache.read_text()
    assert stored.count("algorithm on ") == 2
    assert lines_of(bin_dir / "descriptor_convolution", SAFEDNN_PLAN_CACHE=str(cache)) == lines
    assert cache.read_text() == stored


@pytest.mark.gpu
def test_the_pooling_adds_its_gradient_and_refuses_a_short_buffer(bin_dir):
    _, y, dx, refusal = lines_of(bin_dir / "descriptor_pooling")
    assert list(numbers(y)) == [6, 8, 14, 16]
    assert list(numbers(dx)) == [0, 0, 0, 0, 0, 2, 0, 4, 0, 0, 0, 0, 0, 6, 0, 8]
    assert "y holds 3 elements" in refusal


@pytest.mark.gpu
def test_the_attention_learns(bin_dir):
    losses = [float(line.split()[1]) for line in lines_of(bin_dir / "descriptor_attention")]
    assert len(losses) == 5
    assert 0 < losses[-1] < 0.6 * losses[0]


@pytest.mark.gpu
def test_the_packed_attention_matches_numpy(bin_dir):
    statistics, output, gradients = map(numbers, lines_of(bin_dir / "packed_attention"))
    t, h, d = 64, 4, 32
    exact = np.sin(np.arange(t * 3 * h * d) ** 2 % 1009).astype(np.float32).view(np.uint32)
    in_bfloat16 = ((exact + 0x7FFF + (exact >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    q, k, v = in_bfloat16.astype(float).reshape(t, 3, h, d).transpose(1, 2, 0, 3)
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(d)))
    p = weights / weights.sum(2, keepdims=True)
    o = p @ v
    ds = p * (o @ v.swapaxes(1, 2) - (o * o).sum(2, keepdims=True)) / np.sqrt(d)
    d_qkv = np.stack([ds @ k, ds.swapaxes(1, 2) @ q, p.swapaxes(1, 2) @ o])

    np.testing.assert_allclose(statistics, np.log(weights[0].sum(1)), atol=1e-2)
    np.testing.assert_allclose(output, o[:, 5].ravel(), atol=1e-2)
    for got, expected in zip(gradients.reshape(3, h, d), d_qkv[:, :, 5], strict=True):
        np.testing.assert_allclose(got, expected, atol=0.03 * np.abs(expected).max())
