"""Rewrites the files in this folder with NumPy: python tests/data/npy/generate.py"""

import os
import pickle

import numpy as np

os.chdir(os.path.dirname(os.path.abspath(__file__)))
ramp = np.arange(24).reshape(2, 3, 4)

for name in ["int8", "uint8", "int32", "int64", "float16", "float32", "float64"]:
    np.save(name, ramp.astype(name))
for major in [2, 3]:
    with open(f"version{major}.npy", "wb") as file:
        np.lib.format.write_array(file, ramp.astype("float32"), version=(major, 0))
np.save("big_endian_fortran", ramp.astype(">f8", order="F"))
np.save("scalar", np.float32(2.5))
np.save("vector", np.array([1, 2, 3], "float32"))
np.save("empty", np.zeros((2, 0, 3), "float32"))

np.save("object", np.array([[1], [2, 3]], dtype=object))
np.save("structured", np.zeros(2, [("x", "f4"), ("y", "i4")]))
np.save("complex", np.zeros(2, "complex64"))
np.save("string", np.array(["a", "bc"]))
np.save("date", np.array(["2020-01-01"], "datetime64[D]"))
np.savez("archive", x=np.zeros(2))
with open("array.pickle", "wb") as file:
    pickle.dump(np.zeros(2), file)
