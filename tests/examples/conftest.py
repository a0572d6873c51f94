import os
from pathlib import Path

import pytest


@pytest.fixture
def published():
    """The folder of a model: under $SAFEDNN_MODELS, or else from the Hugging Face hub."""

    def folder_of(model):
        if root := os.environ.get("SAFEDNN_MODELS"):
            folder = Path(root, model)
            return folder if folder.exists() else pytest.skip(f"there is no {folder}")
        download = pytest.importorskip("huggingface_hub").hf_hub_download
        try:
            download(model, "config.json")
            return Path(download(model, "model.safetensors")).parent
        except OSError as error:
            pytest.skip(f"cannot download {model}: {error}")

    return folder_of
