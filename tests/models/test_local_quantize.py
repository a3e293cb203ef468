"""The 6-bit copy of a large model, held against GGML's own reader and against mistral.rs."""

import json
import math
import shutil
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import huggingface_hub
import mistralrs
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.models.transports.local import model, quantize
from senate.models.transports.local.protocol import Job

WIDTH, WORDS = 256, 49152


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(quantize.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


def restored(weights):
    blocks = np.frombuffer(quantize.to_q6_k(weights), "u1")
    return gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q6_K)


@given(st.integers(0, 1000), st.sampled_from([0, 0.02, 1, 300]))
def test_ggml_reads_each_weight_back_to_within_a_step(seed, size):
    weights = np.random.default_rng(seed).normal(0, size, 1024).astype("f4")
    error = np.abs(restored(weights) - weights).reshape(-1, 256)
    assert (error.max(1) <= np.abs(weights).reshape(-1, 256).max(1) / 30).all()
    assert np.linalg.norm(error) <= 0.025 * np.linalg.norm(weights)


def random_model(folder, model_type, inner=2 * WIDTH):
    """One layer of that architecture. Returns its config."""
    shapes = {
        **{f"self_attn.{each}_proj.weight": (WIDTH, WIDTH) for each in "qkvo"},
        **{f"mlp.{each}_proj.weight": (inner, WIDTH) for each in ("gate", "up")},
        "mlp.down_proj.weight": (WIDTH, inner),
        **{f"{each}_layernorm.weight": (WIDTH,) for each in ("input", "post_attention")},
    }
    if model_type == "qwen2":
        shapes |= {f"self_attn.{each}_proj.bias": (WIDTH,) for each in "qkv"}
    if model_type == "qwen3":
        shapes |= {f"self_attn.{each}_norm.weight": (64,) for each in "qk"}
    shapes = {f"model.layers.0.{name}": shape for name, shape in shapes.items()}
    shapes |= {"model.norm.weight": (WIDTH,), "model.embed_tokens.weight": (WORDS, WIDTH)}
    if model_type == "mistral":
        shapes["lm_head.weight"] = (WORDS, WIDTH)

    random, header, data = np.random.default_rng(1), {}, b""
    for name, shape in shapes.items():
        weights = random.standard_normal(shape, "f4") / (16 if len(shape) == 2 else 1)
        stored = (weights.view("<u4") >> 16).astype("<u2").tobytes()
        span = [len(data), len(data := data + stored)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": span}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {
        "architectures": [f"{model_type.capitalize()}ForCausalLM"],
        "model_type": model_type,
        "hidden_act": "silu",
        "hidden_size": WIDTH,
        "intermediate_size": inner,
        "vocab_size": WORDS,
        "num_hidden_layers": 1,
        "max_window_layers": 1,
        "use_sliding_window": False,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "head_dim": 64,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": model_type != "mistral",
    }
    (folder / "config.json").write_text(json.dumps(config))
    return config


def add_tokenizer(folder):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        file = huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name)
        shutil.copy(file, folder)


def likely_tokens(runner):
    """The logarithms of the chances of the likeliest first tokens."""
    request = mistralrs.ChatCompletionRequest(
        model="default", messages="Hi", max_tokens=1, temperature=1, logprobs=True, top_logprobs=99
    )
    (first,) = runner.send_chat_completion_request(request).choices[0].logprobs.content
    return {each.token: each.logprob for each in first.top_logprobs}


@pytest.mark.parametrize("model_type", sorted(quantize._ARCHITECTURES))
def test_the_copy_predicts_what_the_original_does(tmp_path, cache, monkeypatch, model_type):
    random_model(tmp_path, model_type)
    add_tokenizer(tmp_path)
    exact = likely_tokens(model._start(tmp_path))
    monkeypatch.setattr(model, "_LARGE_BYTES", 0)
    runner = model._start(tmp_path)
    near = likely_tokens(runner)

    shared = exact.keys() & near.keys()
    assert len(shared) >= 80
    assert 0 < math.dist(*([each[token] for token in shared] for each in (exact, near))) < 1
    (shard,) = cache.rglob("*.uqff")
    if sys.platform == "linux":
        mapped = [each for each in psutil.Process().memory_maps() if Path(each.path) == shard]
        assert sum(each.rss for each in mapped) == 0


def test_the_copy_is_made_once_and_replaced_when_the_weights_change(tmp_path, cache):
    config = random_model(tmp_path, "llama")
    first = quantize.cached_copy(tmp_path, config)
    first.write_bytes(b"kept")
    assert quantize.cached_copy(tmp_path, config).read_bytes() == b"kept"

    second = quantize.cached_copy(tmp_path, random_model(tmp_path, "llama", inner=WIDTH))
    assert list(cache.rglob("*.uqff")) == [second] != [first]


def test_what_cannot_be_copied_is_left_to_mistralrs(tmp_path, cache):
    assert quantize.cached_copy(tmp_path, random_model(tmp_path, "llama", inner=300)) is None
    assert quantize.cached_copy(tmp_path, random_model(tmp_path, "gemma")) is None
    cache.write_text("A file is in the way.")
    assert quantize.cached_copy(tmp_path, random_model(tmp_path, "llama")) is None


def test_weights_that_were_cut_short_are_refused(tmp_path):
    config = random_model(tmp_path, "llama")
    with (tmp_path / "model.safetensors").open("r+b") as file:
        file.truncate(100_000)
    with pytest.raises(ValueError, match="cut short"):
        quantize.cached_copy(tmp_path, config)


@pytest.mark.parametrize("inner", [WIDTH, 288], ids=["our copy", "by mistral.rs"])
def test_a_quantized_model_takes_many_calls_at_once(tmp_path, monkeypatch, inner):
    random_model(tmp_path, "llama", inner)
    add_tokenizer(tmp_path)
    monkeypatch.setattr(model, "_LARGE_BYTES", 0)
    loaded = model.load(str(tmp_path))
    job = Job([{"role": "user", "content": "Hello. " * 50}], max_tokens=3, temperature=0)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: list(loaded.answer(job)), range(8)))
    assert {reply[-1].tokens.output for reply in replies} == {3}
