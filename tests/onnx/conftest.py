"""Runs models through the importer."""

import os
import subprocess
from urllib.parse import quote

import numpy as np
import pytest


@pytest.fixture(params=["reference", pytest.param("gpu", marks=pytest.mark.gpu)])
def where(request):
    return request.param


@pytest.fixture
def infer_many(bin_dir, where):
    """Runs the folders that infer_many.cpp describes. Returns a function that gives a folder's
    outputs by their names, or else its error."""
    if not (bin_dir / "infer_many").exists():
        pytest.skip("infer_many is not built with the sanitizers")

    def run(folders, precision="float"):
        workers = min(os.cpu_count(), len(folders))
        command = [bin_dir / "infer_many", where, precision]
        runs = [subprocess.Popen([*command, *folders[i::workers]]) for i in range(workers)]
        assert [one.wait(timeout=900) for one in runs] == [0] * workers

        def outputs(folder, names):
            if (folder / precision / "error").exists():
                return (folder / precision / "error").read_text()
            files = [name.replace("/", quote("/", safe="")) + ".npy" for name in names]
            return [np.load(folder / precision / file) for file in files]

        return outputs

    return run
