"""The data_parallel example, with its processes sharing one GPU."""

import os
import subprocess

import numpy as np
import pytest

# NCCL allows one process a GPU on each host, so each poses as a host of its own.
ENVIRONMENT = {
    "NCCL_SOCKET_IFNAME": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def train(bin_dir, processes, file):
    command = ["mpirun"]
    for rank in range(processes):
        command += [
            "-n",
            "1",
            "env",
            f"NCCL_HOSTID=host{rank}",
            bin_dir / "data_parallel",
            file,
            ":",
        ]
    output = subprocess.check_output(
        command[:-1], env=os.environ | ENVIRONMENT, text=True, timeout=120
    )
    return [float(line.split()[-1]) for line in output.splitlines() if line.startswith("Step")]


@pytest.mark.gpu
def test_two_processes_match_one_on_the_doubled_batch(bin_dir, tmp_path):
    if not (bin_dir / "data_parallel").exists():
        pytest.skip("data_parallel was not built: it needs MPI and NCCL")
    alone, together = (train(bin_dir, n, tmp_path / f"{n}.npy") for n in (1, 2))
    assert len(alone) == 20 and alone[-1] < alone[0]
    np.testing.assert_allclose(together, alone, rtol=1e-4)
    # The sums run in another order, so now and then a near tie in the pooling goes the other way.
    np.testing.assert_allclose(np.load(tmp_path / "2.npy"), np.load(tmp_path / "1.npy"), atol=1e-4)
