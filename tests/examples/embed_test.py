"""The embed example, whose memory resource refuses every request."""

import os
import subprocess

import pytest


def run(bin_dir, **environment):
    return subprocess.run(
        [bin_dir / "embed"],
        env=os.environ | environment,
        text=True,
        capture_output=True,
        timeout=300,
    )


def test_without_a_gpu_it_says_what_to_check(bin_dir):
    result = run(bin_dir, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert "no usable GPU" in result.stderr


@pytest.mark.gpu
def test_both_passes_match_and_the_library_allocates_nothing(bin_dir):
    result = run(bin_dir)
    assert result.returncode == 0, result.stdout + result.stderr
    assert ", and 0 times since" in result.stdout
    wanted_to_verify = "not verified, since there is no memory" in result.stdout
    assert ("device memory 0 times in build()" in result.stdout) != wanted_to_verify
    for name in ("O", "dQ", "dK", "dV"):
        assert f"{name}: all 65536 elements match" in result.stdout
