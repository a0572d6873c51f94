"""The train_gpt example: its files and its model anywhere, and its training on a GPU."""

import re
import subprocess

import numpy as np
import pytest

SMALL = ["--words", "61", "--width", "64", "--layers", "2", "--heads", "2", "--length", "32"]


def run(bin_dir, *arguments):
    command = [bin_dir / "train_gpt", *map(str, arguments)]
    return subprocess.run(command, text=True, capture_output=True, timeout=300)


def loss(result):
    assert result.returncode == 0, result.stderr
    return float(re.search(r"Loss (\S+)", result.stdout)[1])


@pytest.fixture
def text(tmp_path):
    np.save(tmp_path / "text.npy", np.arange(2000) * 7 % 61)
    return tmp_path / "text.npy"


def check_against_transformers(bin_dir, tmp_path, folder, ids):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    np.array(ids, np.uint16).tofile(tmp_path / "ids.bin")
    options = ["--batch", 1, "--length", len(ids) - 1, "--type", "float", "--reference"]
    ours = loss(run(bin_dir, tmp_path / "ids.bin", "--from", folder, *options))
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    expected = model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


def test_the_loss_of_a_saved_model_is_that_of_transformers(bin_dir, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 61, "n_positions": 16, "n_embd": 24, "n_layer": 2, "n_head": 3}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    for one in model.parameters():
        torch.nn.init.normal_(one, std=0.5)
    model.save_pretrained(tmp_path / "model")
    check_against_transformers(bin_dir, tmp_path, tmp_path / "model", [5, 60, 0, 17, 17, 3])


def test_the_loss_of_the_published_gpt2_is_that_of_transformers(bin_dir, tmp_path, published):
    folder = published("openai-community/gpt2")
    check_against_transformers(bin_dir, tmp_path, folder, [464, 3139, 286, 4881, 318, 6342])


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (["--words", 60], "has the id 60"),
        (["--length", 2000], "a sequence takes 2001"),
        (["--heads", 5], "divide"),
        (["--steps", 0], "--steps"),
        (["--from", "nowhere"], "config.json"),
        (["--reference", "--dropout", 0.1], "excludes"),
    ],
)
def test_mistakes_are_named_before_a_gpu_is_needed(bin_dir, text, arguments, fragment):
    result = run(bin_dir, text, *arguments)
    assert result.returncode == 1 and fragment in result.stderr


def test_a_bin_is_read_past_a_header_and_refused_if_its_ids_are_wider(bin_dir, tmp_path, text):
    ids, file, options = np.load(text), tmp_path / "ids.bin", [*SMALL, "--reference"]
    assert "cannot read" in run(bin_dir, file, *options).stderr
    ids.astype(np.int32).tofile(file)
    assert "uint16" in run(bin_dir, file, *options).stderr
    header = np.array([20240520, 1, len(ids)] + [0] * 253, np.int32)
    file.write_bytes(header.tobytes() + ids.astype(np.uint16).tobytes())
    assert loss(run(bin_dir, file, *options)) == loss(run(bin_dir, text, *options))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bfloat16", "half"])
def test_it_learns_and_a_resumed_run_ends_in_the_same_bytes(bin_dir, tmp_path, text, precision):
    options = [text, *SMALL, "--type", precision, "--steps", 150, "--rate", 0.01, "--dropout", 0.1]
    options += ["--deterministic", "--checkpoint"]
    assert loss(run(bin_dir, *options, tmp_path / "whole")) < 0.1
    assert loss(run(bin_dir, *options, tmp_path / "parts", "--until", 3)) > 2
    assert "Resuming after step 3" in run(bin_dir, *options, tmp_path / "parts").stdout
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()
    tensors = pytest.importorskip("safetensors.numpy").load_file(tmp_path / "whole")
    assert tensors["h.1.mlp.c_fc.weight"].shape == (64, 256)
