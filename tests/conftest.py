"""What the Python tests share: the `bin_dir` fixture and the `gpu` marker."""

import ctypes
import functools
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def bin_dir() -> Path:
    """The folder of the built examples."""
    return Path(os.environ.get("SAFEDNN_BIN", Path(__file__).parent.parent / "build" / "bin"))


@functools.cache
def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    found = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return found and count.value > 0


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not has_gpu():
        if os.environ.get("SAFEDNN_REQUIRE_GPU") == "1":
            pytest.fail("no GPU, and SAFEDNN_REQUIRE_GPU is 1", pytrace=False)
        pytest.skip("no GPU")
