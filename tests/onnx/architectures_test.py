"""Whole networks against ONNX Runtime. SAFEDNN_MODELS may name a folder with the published ones."""

import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pytest

runtime = pytest.importorskip("onnxruntime")

# As a share of the largest value.
TOLERANCES = {"float": 1e-4, "half": 0.01, "bfloat16": 0.06}


def expected_of(folder):
    session = runtime.InferenceSession(folder / "model.onnx")
    inputs = {x.name: np.load(folder / f"{i}.npy") for i, x in enumerate(session.get_inputs())}
    names = [y.name for y in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def check(infer_many, folders, precision):
    outputs = infer_many(folders, precision)
    for folder in folders:
        expected = expected_of(folder)
        results = outputs(folder, expected)
        assert not isinstance(results, str), results
        for result, values in zip(results, expected.values(), strict=True):
            error = TOLERANCES[precision] * np.abs(values).max()
            np.testing.assert_allclose(result, values, 0, error, err_msg=folder.name, strict=True)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    for package in ("torchvision", "timm", "transformers", "onnxscript"):
        pytest.importorskip(package)
    sys.path.append(str(Path(__file__).parent))
    import architectures

    root = tmp_path_factory.mktemp("models")
    jobs = [
        (name, exporter, root / f"{name}-{exporter}")
        for name in architectures.NETWORKS
        for exporter in architectures.EXPORTERS
    ]
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.starmap(architectures.write, jobs, 1)
    return [folder for *_, folder in jobs]


def test_what_both_exporters_write_matches(infer_many, exported):
    for precision in TOLERANCES:
        check(infer_many, exported, precision)


def published(repository, file, folder, inputs):
    if models := os.environ.get("SAFEDNN_MODELS"):
        path = Path(models) / repository / file
    else:
        try:
            path = pytest.importorskip("huggingface_hub").hf_hub_download(repository, file)
        except OSError as error:
            pytest.skip(f"cannot download {repository}: {error}")
    (folder / "model.onnx").symlink_to(path)
    for i, values in enumerate(inputs):
        np.save(folder / str(i), values)
    return [folder]


@pytest.mark.parametrize("precision", ["float", "half"])
def test_minilm_matches(infer_many, tmp_path, precision):
    ids = np.random.default_rng(1).integers(1000, 20000, (3, 16))
    inputs = [ids, (np.arange(16) < [[16], [5], [11]]).astype(np.int64), np.zeros_like(ids)]
    folders = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", tmp_path, inputs)
    check(infer_many, folders, precision)


@pytest.mark.parametrize("where", [pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_encoder_of_whisper_matches(infer_many, tmp_path, where):
    features = np.random.default_rng(1).normal(0, 0.5, (1, 80, 3000)).astype(np.float32)
    folders = published("Xenova/whisper-tiny", "onnx/encoder_model.onnx", tmp_path, [features])
    check(infer_many, folders, "float")
