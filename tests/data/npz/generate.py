"""Rewrites the files in this folder with NumPy: python tests/data/npz/generate.py"""

import os
import zipfile
from typing import Any
from unittest import mock

import numpy as np

os.chdir(os.path.dirname(os.path.abspath(__file__)))
ramp = np.arange(24).reshape(2, 3, 4)
arrays: dict[str, Any] = {
    "weight": ramp.astype("float32"),
    "fortran": ramp.astype(">i2", order="F"),
    "mask": np.array([True, False]),
    "scalar": np.float64(2.5),
    "empty": np.zeros((2, 0), "int64"),
}

np.savez("stored", **arrays)
np.savez_compressed("compressed", **arrays)
# As past 2 GiB: the first member has zip64 sizes, and the later ones zip64 offsets.
with mock.patch("zipfile.ZIP64_LIMIT", 200):
    np.savez("zip64", **arrays)

np.savez_compressed("ones", x=np.ones(300_000, "int8"))
np.savez("nothing")
np.savez(
    "mixed",
    np.arange(3),
    objects=np.array([[1], [2, 3]], dtype=object),
    labels=np.array(["a", "bc"]),
    structured=np.zeros(2, [("x", "f4")]),
)
with zipfile.ZipFile("mixed.npz", "a") as archive:
    archive.writestr(zipfile.ZipInfo("notes.npy.txt"), "no array")
    archive.writestr(zipfile.ZipInfo("text.npy"), "no array")
