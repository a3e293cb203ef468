"""A real llama.cpp server, with a small model that can call a tool."""

import json
import struct
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import platformdirs

from senate import v1 as pb
from tests.support.programs import require
from tests.support.server import eventually, free_port

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
# The model's own template cannot show tools, so llama.cpp would leave them out.
TEMPLATE = Path(__file__).with_name("tools_template.jinja")
# A tool like those in the template's examples.
WEATHER = pb.Tool(
    name="weather",
    description="Gives the weather in a city.",
    parameters_schema=json.dumps(
        {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    ),
)


class LlamaServer:
    """It has one slot, so a call that failed to free it would hold up every later one."""

    def __init__(self, folder):
        self._log = folder / "llama.log"
        self._port = free_port()
        self.origin = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        program = require("llama-server", "micromamba install -c conda-forge llama.cpp")
        options = {
            "--model": converted_model(),
            "--chat-template-file": TEMPLATE,
            "--host": "127.0.0.1",
            "--port": self._port,
            "--parallel": 1,
            "--ctx-size": 8192,
            "--seed": 1,
            # Several threads wait for each other by spinning, which is slow on a busy machine.
            "--threads": 1,
            "--flash-attn": "off",  # It is slower on a CPU.
        }
        command = [program, "--offline", "--metrics", *(str(x) for o in options.items() for x in o)]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            eventually(self._is_ready, 120)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def slot(self):
        return json.loads(self._get("/slots"))[0]

    def counted(self):
        """The prompt tokens that it has computed and the tokens that it has written, in all."""
        lines = [line.split() for line in self._get("/metrics").splitlines()]
        metrics = {line[0]: line[1] for line in lines}
        return [
            int(metrics[f"llamacpp:{name}_total"]) for name in ("prompt_tokens", "tokens_predicted")
        ]

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return self._get("/health")
        except urllib.error.URLError:
            return False

    def _get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.origin + path) as reply:
            return reply.read().decode()


def converted_model():
    """The model as a GGUF file, which is made once and kept in the user's cache."""
    path = platformdirs.user_cache_path("senate-tests") / f"{Path(REPOSITORY).name}-q8_0.gguf"
    if not path.exists():
        files = ["*.json", "*.safetensors", "*.txt"]
        folder = Path(huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=files))
        path.parent.mkdir(parents=True, exist_ok=True)
        _convert(folder, path.with_suffix(".draft"))
        path.with_suffix(".draft").rename(path)
    return path


def _convert(folder, path):
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, weights in _tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # Rotary embeddings pair a head's two halves here, and its neighbouring rows there.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 2:
            writer.add_tensor(renamed, gguf.quantize(weights, eight_bits), raw_dtype=eight_bits)
        else:
            writer.add_tensor(renamed, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {added["content"] for added in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def _tensors(path):
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
    del header["__metadata__"]
    data = np.memmap(path, "u1", "r", offset=8 + length)
    for name, entry in header.items():
        stored = np.array(data[slice(*entry["data_offsets"])])
        floats = gguf.dequantize(stored, gguf.GGMLQuantizationType[entry["dtype"]])
        yield name, floats.reshape(entry["shape"])
