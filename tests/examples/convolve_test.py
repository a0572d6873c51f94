"""The convolve example, run as a user would on files that NumPy saved."""

import os
import re
import subprocess

import numpy as np
import pytest

SUCCESS, MISMATCH, BAD_INPUT = 0, 1, 2


@pytest.fixture
def convolve(bin_dir, tmp_path):
    """Saves each keyword's array as <keyword>.npy, and runs a command line beside the files."""

    def run(command_line="", *, status=SUCCESS, hide_gpu=False, **arrays):
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
        result = subprocess.run(
            [(bin_dir / "convolve").resolve(), *command_line.split()],
            cwd=tmp_path,
            env=os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if hide_gpu else {}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


def operands(x_shape=(2, 3, 7, 6), w_shape=(4, 3, 3, 2)):
    """An input and a filter whose convolution has unit variance."""
    generator = np.random.default_rng(1)
    x = generator.standard_normal(x_shape)
    w = generator.standard_normal(w_shape) / np.sqrt(np.prod(w_shape[1:]))
    return x.astype("float32"), w.astype("float32")


def correlate(x, w, pad=0, stride=1):
    rank = x.ndim - 2
    padded = np.pad(x.astype("float64"), [(0, 0)] * 2 + [(pad, pad)] * rank)
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], range(2, x.ndim))
    windows = windows[np.s_[:, :] + np.s_[::stride,] * rank]
    pixel, tap = "dhw"[:rank], "trs"[:rank]
    return np.einsum(f"nc{pixel}{tap},kc{tap}->nk{pixel}", windows, w.astype("float64"))


@pytest.mark.parametrize("options", ["", "--half"])
def test_the_built_in_problem_matches_the_reference(convolve, options):
    output = convolve(options).stdout
    assert "x [4,32,16,16] * w [64,32,3,3] -> y [4,64,14,14]" in output
    assert "all 50176 elements match" in output


def test_without_a_gpu_it_says_so_and_shows_the_plan_for_an_h100(convolve):
    output = convolve("--half", hide_gpu=True).stdout
    assert "There is no GPU" in output
    assert "convolution<half>: input [4,32,16,16] channels last" in output
    assert re.search(r"on NVIDIA H100.*forward: route.*estimated at", output, re.DOTALL)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "pad", "stride", "flip"),
    [
        ((2, 3, 11), (4, 3, 4), 2, 3, False),
        ((2, 3, 7, 6), (4, 3, 3, 2), 1, 1, True),
        ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), 0, 2, False),
    ],
)
def test_the_result_equals_numpys(convolve, tmp_path, x_shape, w_shape, pad, stride, flip):
    x, w = operands(x_shape, w_shape)
    convolve(f"x.npy w.npy -o y.npy --pad {pad} --stride {stride}" + " --flip" * flip, x=x, w=w)
    y = np.load(tmp_path / "y.npy")
    expected = correlate(x, np.flip(w, range(2, w.ndim)) if flip else w, pad, stride)
    assert y.dtype == "float32"
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-5)


def test_files_of_other_types_and_orders_are_converted(convolve):
    x, w = operands()
    x = np.asfortranarray((x * 10).astype("int16"))
    arrays = {"x": x, "w": w.astype(">f8"), "ref": correlate(x, w)}
    assert "all 200 elements match" in convolve("x.npy w.npy --expect ref.npy", **arrays).stdout


def test_a_mismatch_names_the_worst_element_and_still_saves_the_result(convolve, tmp_path):
    x, w = operands()
    wrong = correlate(x, w)
    wrong[1, 2, 3, 4] += 0.05
    result = convolve("x.npy w.npy --expect ref.npy -o y.npy", status=MISMATCH, x=x, w=w, ref=wrong)
    assert "1 of 200 elements differ; the worst is at [1,2,3,4]" in result.stdout
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), correlate(x, w), atol=1e-5)
    convolve("x.npy w.npy --expect ref.npy --tolerance 0.1")


def test_half_is_held_to_the_tolerance_as_given(convolve, tmp_path):
    x, w = operands()
    x *= 100
    command_line = "x.npy w.npy --half --expect ref.npy -o y.npy"
    result = convolve(command_line, status=MISMATCH, x=x, w=w, ref=correlate(x, w))
    assert "--half rounded the inputs" in result.stdout
    convolve(command_line, ref=correlate(x.astype("float16"), w.astype("float16")))
    assert np.load(tmp_path / "y.npy").dtype == "float16"


def test_help_names_every_option(convolve):
    output = convolve("--help").stdout
    for option in [
        "-o",
        "--expect",
        "--tolerance",
        "--pad",
        "--stride",
        "--flip",
        "--half",
        "--tune",
    ]:
        assert f"\n  {option} " in output


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--padding 1", "not expected: --padding"),
        ("--pad", "--pad: 1 required"),
        ("-o --half", "-o: needs a file"),
        ("--pad one", "--pad = one"),
        ("--stride 1.5", "--stride = 1.5"),
        ("--tolerance nan", "the tolerance is nan"),
        ("--tolerance -1", "the tolerance is -1"),
        ("--pad -1", "padding -1 is out of range"),
        ("--stride 0", "stride 0 is out of range"),
        ("x.npy", "got 1 file(s)"),
        ("x.npy w.npy y.npy", "got 3 file(s)"),
        ("x.npy absent.npy", "absent.npy"),
        ("cut.npy w.npy", "cut.npy"),
        ("x.npy w.npy --expect cut.npy", "cut.npy"),
        ("x.npy w.npy --expect x.npy", "x.npy is [2,3,7,6], but the result will be [2,4,5,5]"),
        ("x.npy narrow.npy", "has 3 channels, but filter [4,2,3,2]"),
        ("vector.npy w.npy --half", "input [5] has rank 1"),
        ("huge.npy w.npy --half", "huge.npy"),
    ],
)
def test_bad_input_is_refused_before_any_work(convolve, tmp_path, command_line, message):
    x, w = operands()
    np.save(tmp_path / "cut.npy", x)
    os.truncate(tmp_path / "cut.npy", 200)
    arrays = {"x": x, "w": w, "narrow": w[:, :2], "vector": np.ones(5), "huge": x * 1e6}
    result = convolve(command_line, status=BAD_INPUT, **arrays)
    assert message in result.stderr
    assert result.stdout == ""


def test_an_output_that_cannot_be_written_is_an_error(convolve):
    assert "absent/y.npy" in convolve("-o absent/y.npy", status=BAD_INPUT, hide_gpu=True).stderr


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "pad", "stride", "options"),
    [
        ((4, 16, 100), (8, 16, 5), 2, 3, "--flip"),
        ((8, 32, 28, 28), (64, 32, 3, 3), 1, 1, "--tune"),
        ((32, 256, 14, 14), (256, 256, 3, 3), 1, 1, "--half"),
        ((2, 8, 9, 10, 11), (16, 8, 3, 2, 3), 1, 2, "--half --flip --tune"),
    ],
)
def test_the_gpu_matches_pytorch(convolve, tmp_path, x_shape, w_shape, pad, stride, options):
    torch = pytest.importorskip("torch")
    x, w = operands(x_shape, w_shape)
    output = convolve(
        f"x.npy w.npy -o y.npy --pad {pad} --stride {stride} {options}", x=x, w=w
    ).stdout

    dtype, tolerance = ("float16", 1e-3) if "--half" in options else ("float32", 1e-4)
    x, w = (torch.from_numpy(array.astype(dtype)).double() for array in (x, w))
    if "--flip" in options:
        w = w.flip(list(range(2, w.ndim)))
    expected = getattr(torch, f"conv{x.ndim - 2}d")(x, w, padding=pad, stride=stride).numpy()
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, tolerance, tolerance)

    assert "forward: route" in output
    assert ("chosen by timing" in output) == ("--tune" in options)
    for phase in ["CUDA start", "cuDNN load", "planning", "copies to GPU", "kernel, warm"]:
        assert re.search(rf"{phase} +\d+\.\d+ ms", output)
