"""The generate example, against transformers: on the host's reference, and on a GPU.

Published weights come from $SAFEDNN_MODELS/<owner>/<model>/, or else from the Hugging Face hub.
"""

import copy
import json
import os
import struct
import subprocess

import numpy as np
import pytest

# As a share of the largest logit.
TOLERANCES = {"float": 1e-4, "half": 0.005, "bfloat16": 0.04}

PROMPT = [1, 250, 0, 17, 17, 99, 203]
SIZES = {
    "vocab_size": 251,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "eos_token_id": None,
}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0} | SCALED
MODELS = {
    "llama3": (
        "llama",
        {"rope_scaling": LLAMA3, "rope_theta": 500.0, "head_dim": 64, "tie_word_embeddings": True},
    ),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}, "rms_norm_eps": 0.01}),
    "mistral": ("mistral", {"sliding_window": 4}),
    "qwen2": ("qwen2", {"rope_scaling": {"type": "yarn", "beta_fast": 4.0} | SCALED}),
}


def save_random(folder, name, **options):
    """Every parameter is random, and bfloat16 holds it exactly."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    family, settings = MODELS[name]
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(SIZES | settings))
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for key, tensor in model.named_parameters():
        deviation = tensor.shape[1] ** -0.5 if tensor.dim() == 2 else 0.2
        tensor.copy_(tensor.normal_(1 if "norm" in key else 0, deviation).bfloat16())
    model.save_pretrained(folder, **options)
    return model


def edit_config(folder, changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def small_weights():
    layer = {"input_layernorm": [128], "post_attention_layernorm": [128]}
    layer |= {f"self_attn.{p}_proj": [128 if p in "qo" else 64, 128] for p in "qkvo"}
    layer |= {"mlp.gate_proj": [192, 128], "mlp.up_proj": [192, 128], "mlp.down_proj": [128, 192]}
    shapes = {f"layers.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    shapes |= {"embed_tokens": [251, 128], "norm": [128]}
    normal = np.random.default_rng(1).standard_normal
    return {f"model.{name}.weight": normal(shape, "f4") for name, shape in shapes.items()}


def save_weights(folder, tensors):
    header, end = {}, 0
    for name, array in tensors.items():
        begin, end = end, end + array.nbytes
        element = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": element, "shape": array.shape, "data_offsets": [begin, end]}
    text, data = json.dumps(header).encode(), b"".join(map(np.ndarray.tobytes, tensors.values()))
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.fixture
def small(tmp_path):
    """A model for the tests that need no PyTorch."""
    config = SIZES | {"model_type": "llama", "tie_word_embeddings": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_weights(tmp_path, small_weights())
    return tmp_path


@pytest.fixture(scope="module")
def run(bin_dir, tmp_path_factory):
    if not (bin_dir / "generate").exists():
        pytest.skip("generate was not built")
    cache = {"SAFEDNN_PLAN_CACHE": str(tmp_path_factory.mktemp("cache") / "plans")}

    def run(*arguments):
        command = [bin_dir / "generate", *map(str, arguments)]
        return subprocess.run(
            command, text=True, capture_output=True, timeout=600, env=os.environ | cache
        )

    return run


@pytest.fixture
def generate(run):
    def generate(folder, *options, prompt=PROMPT):
        result = run(folder, *prompt, *options)
        assert result.returncode == 0, result.stderr
        return [int(word) for word in result.stdout.split()]

    return generate


@pytest.fixture
def refusal_of(run):
    def refusal_of(*arguments):
        result = run(*arguments)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    return refusal_of


@pytest.fixture
def check(generate, tmp_path):
    """Has transformers compute the same ids, since rounding may break a tie the other way."""

    def check(model, folder, tokens, element, *options, prompt=PROMPT):
        path = tmp_path / "logits.npy"
        options = ("--tokens", tokens, "--type", element, "--logits", path, *options)
        ids, logits = generate(folder, *options, prompt=prompt), np.load(path)
        given = pytest.importorskip("torch").tensor([prompt + ids[:-1]])
        expected = model(given).logits[0].detach().numpy()
        assert len(ids) == tokens
        np.testing.assert_allclose(logits, expected, 0, TOLERANCES[element] * abs(expected).max())
        return ids, logits[-tokens:]

    return check


def test_smollm2_gives_the_logits_of_transformers(check, published):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    folder = published("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float)
    check(model, folder, 1, "float", "--reference", prompt=[504, 3575, 282, 4649, 314])


@pytest.mark.parametrize("name", MODELS)
def test_each_family_gives_the_logits_of_transformers(check, tmp_path, name):
    ids, logits = check(save_random(tmp_path, name), tmp_path, 4, "float", "--reference")
    assert ids == logits.argmax(1).tolist()


@pytest.mark.parametrize("name", ["llama3", "linear", "qwen2"])
def test_the_rotary_settings_of_transformers_4_are_read(check, tmp_path, name):
    model = save_random(tmp_path, name)
    edit_config(tmp_path, {"rope_parameters": None} | MODELS[name][1])
    check(model, tmp_path, 1, "float", "--reference")


def test_shards_are_read(check, tmp_path):
    model = save_random(tmp_path, "biases", max_shard_size="300KB")
    assert not (tmp_path / "model.safetensors").exists()
    check(model, tmp_path, 1, "bfloat16", "--reference")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "element"),
    [("llama3", "float"), ("llama3", "bfloat16"), ("qwen2", "half"), ("mistral", "half")],
)
def test_64_decoded_tokens_have_the_logits_of_transformers(check, tmp_path, name, element):
    ids, logits = check(save_random(tmp_path, name), tmp_path, 64, element)
    assert ids[1:] == logits[1:].argmax(1).tolist()  # The first came from a product of its own.


@pytest.mark.gpu
def test_samples_repeat_for_a_seed(check, tmp_path):
    model = save_random(tmp_path, "llama3")
    options = ("--temperature", 1.5, "--top-k", 20, "--top-p", 0.95, "--seed")
    (ids, logits), (again, _), (other, _) = (
        check(model, tmp_path, 64, "bfloat16", *options, seed) for seed in (1, 1, 2)
    )
    assert ids == again != other
    ranks = (logits > logits[range(64), ids][:, None]).sum(1)
    assert ranks[1:].max() < 20 and len(set(ranks)) > 5


@pytest.mark.parametrize("as_list", [False, True])
def test_it_stops_after_an_end_id(generate, small, as_list):
    ids = generate(small, "--tokens", 6, "--reference")
    edit_config(small, {"eos_token_id": [1000, ids[2]] if as_list else ids[2]})
    assert generate(small, "--tokens", 6, "--reference") == ids[: ids.index(ids[2]) + 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "ids is required"),
        ([1, 251], "token id 251 is not from 0 to 250"),
        ([1, -1], "token id -1"),
        ([2**32], "4294967296"),
        (["hello"], "hello"),
        ([1, 2, "--tokens", 127], "129 tokens, but max_position_embeddings is 128"),
        ([1, "--tokens", 0], "--tokens"),
        ([1, "--type", "int8"], "--type"),
        ([1, "--top-k", 5], "requires --temperature"),
        ([1, "--temperature", 1, "--reference"], "excludes"),
        ([1, "--temperature", -1], "temperature"),
        ([1, "--temperature", 1, "--top-p", 2], "top_p"),
    ],
)
def test_bad_arguments_are_refused(refusal_of, small, arguments, cause):
    assert cause in refusal_of(small, *arguments)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gemma"}, 'model_type is "gemma"'),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"quantization_config": {"bits": 4}}, "quantization_config is set"),
        ({"sliding_window": 8}, "sliding_window is 8"),
        ({"model_type": "qwen2", "use_sliding_window": True}, "use_sliding_window is true"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, 'rope_scaling.type is "dynamic"'),
        ({"rope_scaling": {"type": "yarn", "factor": 2, "mscale": 1}}, "rope_scaling.mscale is 1"),
        ({"rope_parameters": {"rope_type": "llama3", **SCALED}}, "_freq_factor is missing"),
        ({"rope_scaling": "linear"}, "must be an object"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "128"}, 'hidden_size is "128"'),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"eos_token_id": "</s>"}, "eos_token_id"),
        ({"intermediate_size": 100}, "gate_proj.weight is F32[192,128], but config.json calls for"),
        ({"num_hidden_layers": 3}, 'no tensor "model.layers.2.'),
        ({"num_hidden_layers": 1}, "no use for the checkpoint's model.layers.1."),
        ({"tie_word_embeddings": False}, 'no tensor "lm_head.weight"'),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(refusal_of, small, changes, cause):
    edit_config(small, changes)
    assert cause in refusal_of(small, 1)


def test_a_config_may_have_a_bom_but_must_be_json_in_utf_8(generate, refusal_of, small):
    path = small / "config.json"
    text, ids = path.read_text(), generate(small, "--tokens", 2, "--reference")
    path.write_text(text, "utf-8-sig")
    assert generate(small, "--tokens", 2, "--reference") == ids
    for data in (text.encode("utf-16"), text[:100].encode(), b""):
        path.write_bytes(data)
        assert "config.json is not JSON in UTF-8" in refusal_of(small, 1)


def test_missing_files_are_named(refusal_of, small):
    assert "Give the folder" in refusal_of(small / "model.safetensors", 1)
    (small / "model.safetensors").unlink()
    assert "model.safetensors" in refusal_of(small, 1)


def test_weights_that_would_be_misread_are_refused(generate, refusal_of, small):
    tensors = small_weights()
    embeddings = tensors["model.embed_tokens.weight"]
    save_weights(small, tensors | {"lm_head.weight": embeddings})
    generate(small, "--tokens", 1, "--reference")
    save_weights(small, tensors | {"lm_head.weight": -embeddings})
    assert "lm_head.weight" in refusal_of(small, 1)
    save_weights(small, tensors | {"model.embed_tokens.weight": embeddings.astype("i1")})
    assert "is I8" in refusal_of(small, 1)
