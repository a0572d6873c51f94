"""What happens where NVRTC cannot load its builtins library."""

import os
import subprocess

import pytest


@pytest.fixture
def without_builtins(tmp_path):
    """An environment in which the loader finds an unusable file under each of its names."""
    for version in [f"{major}.{minor}" for major in (12, 13) for minor in range(12)]:
        (tmp_path / f"libnvrtc-builtins.so.{version}").touch()
    folders = filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")])
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders)}


def run(command, environment):
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "compiling",
    [
        pytest.param("a GPU newer than NVRTC gets PTX", id="compiler"),
        pytest.param("CTC takes 256 labels in 600 frames", marks=pytest.mark.gpu, id="build"),
    ],
)
def test_a_kernel_that_cannot_be_compiled_names_the_library(bin_dir, without_builtins, compiling):
    result = run([bin_dir / "safednn_tests", compiling], without_builtins)
    assert result.returncode != 0
    assert "libnvrtc-builtins.so" in "".join(result.stdout.split())


@pytest.mark.gpu
@pytest.mark.parametrize("example", ["convolve", "pooling"])
def test_precompiled_routes_still_run(bin_dir, without_builtins, example):
    result = run([bin_dir / example], without_builtins)
    assert result.returncode == 0, result.stdout + result.stderr
