"""ONNX's own operator tests. With -s, it prints the counts."""

import warnings

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

# These expected a length that was not rounded to a whole number.
WRONG_BEFORE_1_24 = {
    f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")
}


def as_array(value):
    """None for what .npy cannot hold, such as a sequence or a string."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    if value.dtype.name == "bfloat16":
        return value.astype(np.float32)
    return value if value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1 else None


def fault_in(case, results):
    declared = [output.type.tensor_type.elem_type for output in case.model.graph.output]
    for result, value, kind in zip(results, case.data_sets[0][1], declared, strict=True):
        expected = as_array(value)
        if (result.dtype, result.shape) != (expected.dtype, expected.shape):
            return f"{result.dtype}{result.shape}, not {expected.dtype}{expected.shape}"
        # ONNX's own runner widens the tolerance for bfloat16 in this way.
        rtol = max(case.rtol, 2**-6) if kind == onnx.TensorProto.BFLOAT16 else case.rtol
        is_exact = expected.dtype.kind != "f"
        close = np.isclose(result, expected, rtol, case.atol, equal_nan=True)
        if (wrong := result != expected if is_exact else ~close).any():
            return f"{wrong.sum()} of {wrong.size}: {result[wrong][:3]}, not {expected[wrong][:3]}"
    return None


def test_no_case_is_wrong_and_most_pass(infer_many, tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = {tmp_path / case.name: case for case in collect_testcases(None)}
    if tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24):
        cases = {at: case for at, case in cases.items() if case.name not in WRONG_BEFORE_1_24}
    for folder, case in cases.items():
        folder.mkdir()
        onnx.save(case.model, folder / "model.onnx")
        for i, array in enumerate(map(as_array, case.data_sets[0][0])):
            if array is not None:
                np.save(folder / str(i), array)

    outputs = infer_many(list(cases))
    passed, wrong = 0, []
    for folder, case in cases.items():
        results = outputs(folder, [output.name for output in case.model.graph.output])
        if isinstance(results, str):
            if not results.startswith("cannot run") and "training mode" not in results:
                wrong.append(f"{case.name} was not refused at load, but later: {results}")
        elif fault := fault_in(case, results):
            wrong.append(f"{case.name}: {fault}")
        else:
            passed += 1
    print(f"onnx {onnx.__version__}: {passed} of {len(cases)} pass")
    assert not wrong, "\n".join(wrong)
    assert passed >= 1100
