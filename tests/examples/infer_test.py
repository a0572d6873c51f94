"""examples/infer, and with it what the reader says of bad files."""

import subprocess

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
make = onnx.helper

WEIGHTS = np.linspace(-1, 1, 8 * 64, dtype=np.float32).reshape(8, 64)
X = np.linspace(-2, 3, 24, dtype=np.float32).reshape(3, 8)


def model(nodes=None, outputs=(("y", 1),)):
    nodes = nodes or [make.make_node("MatMul", ["x", "w"], [outputs[0][0]])]
    graph = make.make_graph(
        nodes,
        "test",
        [make.make_tensor_value_info("x", 1, ["batch", 8])],
        [make.make_tensor_value_info(name, kind, ["batch", 64]) for name, kind in outputs],
        [onnx.numpy_helper.from_array(WEIGHTS, "w")],
    )
    return make.make_model(graph, opset_imports=[make.make_opsetid("", 17)])


@pytest.fixture
def infer(bin_dir, tmp_path):
    """Runs in a folder that has x.npy and model/m.onnx. Returns all that it prints."""
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "model").mkdir()
    onnx.save(model(), tmp_path / "model/m.onnx")

    def run(*arguments, status=0):
        command = [bin_dir.resolve() / "infer", "model/m.onnx", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


ON_HOST = ("x=x.npy", "--output", "out", "--reference")


def test_it_lists_what_the_model_takes(infer):
    assert infer() == "inputs:\n  x: float[batch,8]\noutputs:\n  y: float[batch,64]\n"


@pytest.mark.parametrize(
    "options",
    [
        ["--reference"],
        ["--reference", "--half"],
        pytest.param([], marks=pytest.mark.gpu),
        pytest.param(["--half", "--tune", "--time", "--cache", "c.plans"], marks=pytest.mark.gpu),
    ],
)
def test_it_writes_each_output(infer, tmp_path, options):
    nodes = [make.make_node("MatMul", ["x", "w"], ["y"]), make.make_node("IsNaN", ["y"], ["bad"])]
    onnx.save(model(nodes, [("y", 1), ("bad", 9)]), tmp_path / "model/m.onnx")
    text = infer("x=x.npy", "--output", "new/out", *options)
    error = 0.01 if "--half" in options else 1e-5
    np.testing.assert_allclose(np.load(tmp_path / "new/out/y.npy"), X @ WEIGHTS, 0, error)
    np.testing.assert_array_equal(
        np.load(tmp_path / "new/out/bad.npy"), np.zeros((3, 64), bool), strict=True
    )
    if "--tune" in options:
        assert "tuning piece 1" in text
        assert "us a call" in text
        assert "(linear" in text
        assert "tuning" not in infer("x=x.npy", *options)


@pytest.mark.parametrize("name", ["../up", "/tmp/root", "..", "a\\b\x1b[2J", "long" * 100])
def test_an_output_stays_in_its_folder(infer, tmp_path, name):
    onnx.save(model(outputs=[(name, 1)]), tmp_path / "model/m.onnx")
    infer(*ON_HOST)
    (written,) = set(tmp_path.rglob("*.npy")) - {tmp_path / "x.npy"}
    assert written.parent == tmp_path / "out"
    assert "\x1b" not in infer() + written.name


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (["x.npy", "--output", "out"], "names no input. Give NAME=FILE.npy"),
        (["x=x.npy", *ON_HOST], "x is given twice"),
        (["--output", "out"], "x is missing"),
        (["x=x.npy"], "Give --output"),
        (["x=none.npy", *ON_HOST[1:]], "no such file"),
        (["x=wide.npy", *ON_HOST[1:]], "[batch,8], but the tensor is [3,9]"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(infer, tmp_path, arguments, fragment):
    np.save(tmp_path / "wide.npy", np.zeros((3, 9)))
    assert fragment in infer(*arguments, status=2)


def choice(condition, then, otherwise, result="r"):
    def branch(nodes):
        return make.make_graph(nodes, "branch", [], [make.make_tensor_value_info(result, 1, None)])

    return make.make_node(
        "If", [condition], ["y"], "choice", then_branch=branch(then), else_branch=branch(otherwise)
    )


@pytest.mark.parametrize("rows", [1, 3])
def test_a_branch_on_a_shape_is_taken_on_the_host(infer, tmp_path, rows):
    nodes = [
        make.make_node("Size", ["x"], ["size"]),
        make.make_node("Constant", [], ["eight"], value_int=8),
        make.make_node("Constant", [], ["row"], value_ints=[1, 8]),
        make.make_node("Equal", ["size", "eight"], ["c"]),
        choice(
            "c",
            [make.make_node("Reshape", ["x", "row"], ["t"]), make.make_node("Neg", ["t"], ["r"])],
            [make.make_node("Identity", ["x"], ["r"])],
        ),
        make.make_node("MatMul", ["y", "w"], ["z"]),
    ]
    onnx.save(model(nodes, [("z", 1)]), tmp_path / "model/m.onnx")
    np.save(tmp_path / "x.npy", X[:rows])
    infer(*ON_HOST)
    expected = (-X[:1] if rows == 1 else X) @ WEIGHTS
    np.testing.assert_allclose(np.load(tmp_path / "out/z.npy"), expected, 0, 1e-5)


def test_control_flow_is_refused_with_the_rest(infer, tmp_path):
    nodes = [
        make.make_node("Det", ["w"], ["z"], "read in a branch"),
        make.make_node("IsNaN", ["x"], ["c"]),
        choice("c", [], [], "z"),
    ]
    onnx.save(model(nodes), tmp_path / "model/m.onnx")
    text = infer(status=2)
    assert "Control flow is not supported" in text
    assert 'node "choice" (If)' in text
    assert 'node "read in a branch" (Det)' in text


def with_wrong_size():
    wrong = model()
    wrong.graph.initializer[0].dims[0] = 1 << 40
    return wrong.SerializeToString()


@pytest.mark.parametrize(
    ("contents", "fragment"),
    [
        (b"", "it is empty"),
        (model().SerializeToString()[:900], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "failed download"),
        (b"PK\3\4" + bytes(40), "torch.onnx.export"),
        (bytes(range(256)), "no ONNX model"),
        (with_wrong_size(), "but has 2048 bytes"),
        (model([make.make_node("Neg", ["v"], ["y"])]).SerializeToString(), 'reads "v"'),
        (model([make.make_node("Neg", ["x"], ["y"])] * 2).SerializeToString(), '"y" twice'),
        (b"\x08\x01" * (1 << 22) * 2, "than the limit of 4194304"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(infer, tmp_path, contents, fragment):
    (tmp_path / "model/m.onnx").write_bytes(contents)
    assert fragment in infer(status=2)


def test_a_file_past_the_limit_is_not_read(infer, tmp_path):
    with (tmp_path / "model/m.onnx").open("ab") as file:
        file.truncate(1 << 40)
    assert "Save it with external data" in infer(status=2)


def save_with_weights_in(location, folder, offset=0):
    external = model()
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], location, offset)
    external.graph.initializer[0].ClearField("raw_data")
    (folder / "model/m.onnx").write_bytes(external.SerializeToString())


def test_external_weights_load_from_the_models_folder(infer, tmp_path):
    (tmp_path / "model/parts").mkdir()
    (tmp_path / "model/parts/w.bin").write_bytes(b"odd" + WEIGHTS.tobytes())
    save_with_weights_in("parts/w.bin", tmp_path, offset=3)
    infer(*ON_HOST)
    np.testing.assert_allclose(np.load(tmp_path / "out/y.npy"), X @ WEIGHTS, 0, 1e-5)
    save_with_weights_in("parts/w.bin", tmp_path, offset=4)
    assert "it has 2051 bytes" in infer(status=2)
    save_with_weights_in("gone.bin", tmp_path)
    assert '"gone.bin": there is no such file' in infer(status=2)


def test_external_weights_load_from_no_other_folder(infer, tmp_path):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    for location in ("../w.bin", "a/../../w.bin", str(tmp_path / "w.bin")):
        save_with_weights_in(location, tmp_path)
        assert "no file inside its folder" in infer(status=2)
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "w.bin")
    save_with_weights_in("link.bin", tmp_path)
    assert "leads out of the model's folder" in infer(status=2)

    # As in Hugging Face's cache, both are now links into one other folder.
    (tmp_path / "model/m.onnx").rename(tmp_path / "blob")
    (tmp_path / "model/m.onnx").symlink_to(tmp_path / "blob")
    infer(*ON_HOST)
