"""One model in mistral.rs: loading it, and turning a job into chunks."""

import json
import tempfile
import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import huggingface_hub
import mistralrs

from senate.models.seam import CallPart, Chunk, Json, Tokens
from senate.models.transports.local import prompted_tools, quantize
from senate.models.transports.local.protocol import Job
from senate.models.transports.local.template import ChatTemplate
from senate.models.transports.local.text_before import TextBefore
from senate.models.wire.finishes import finish_for

# Weights, tokenizer and chat template. Nothing that is downloaded can run as code.
_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "tokenizer.model"]
# Smaller weights run in 32-bit floats, which is exact and, at their size, the fastest.
_LARGE_BYTES = 1 << 30


def load(name: str) -> "Model":
    """`name` is a folder, or a repository, which is downloaded only if it is not here already."""
    if Path(name).is_dir():
        return Model(Path(name))
    download = huggingface_hub.snapshot_download
    try:
        return Model(Path(download(name, allow_patterns=_MODEL_FILES, local_files_only=True)))
    except (OSError, ValueError):
        return Model(Path(download(name, allow_patterns=_MODEL_FILES)))


class Model:
    def __init__(self, folder: Path) -> None:
        self._template = ChatTemplate(folder)
        self._reading_prompt = threading.Lock()
        if not self._template.shows_tools:
            self._runner = _start(folder)
            return
        with tempfile.NamedTemporaryFile(suffix=".jinja", buffering=0) as file:
            file.write(self._template.for_mistralrs().encode())
            self._runner = _start(folder, jinja_explicit=file.name)

    def answer(self, job: Job) -> Iterator[Chunk]:
        """Dropping the iterator stops the model. Raises `ValueError` for a job that it refuses."""
        template, settings = self._template, _settings(job)
        if not template.shows_tools:
            messages = template.fit(prompted_tools.show(job.messages, job.tools))
        elif job.tools or any("tool_calls" in message for message in job.messages):
            messages = template.prerender(job)
            if job.tools:
                settings["tool_schemas"] = [json.dumps(tool) for tool in job.tools]
                settings["tool_choice"] = mistralrs.ToolChoice.Auto
        else:
            messages = template.fit(job.messages)
        chunks = self._generate(job.schema, messages=messages, **settings)
        if stops := settings.get("stop_seqs"):
            chunks = _until(stops, chunks)
        # Where the template has the same tag, mistral.rs reads the call but can stream the tag too.
        if job.tools and (not template.shows_tools or prompted_tools.OPEN in template.source):
            chunks = prompted_tools.read(chunks)
        return chunks

    def _generate(self, schema: str, **fields: Any) -> Iterator[Chunk]:
        grammar: Json = {"grammar": schema, "grammar_type": "json_schema"} if schema else {}
        # Always a stream, because dropping one is the only way to stop the model.
        request = mistralrs.ChatCompletionRequest(model="default", stream=True, **grammar, **fields)
        try:
            # Replies are written together, but prompts are read one at a time: mistral.rs fails
            # on a batch of prompts when the weights are quantized.
            with self._reading_prompt:
                # This lets a job that was cancelled while it waited be dropped unread.
                yield Chunk()
                stream: Any = self._runner.send_chat_completion_request(request)
                yield from map(_to_chunk, islice(stream, 1))
            yield from map(_to_chunk, stream)
        except ValueError as error:
            if not (schema and str(error).startswith("Invalid grammar")):
                raise
            # Some keywords, such as `not`, have no grammar. The prompt states the schema too.
            yield from self._generate("", **fields)


def _start(folder: Path, **options: Any) -> mistralrs.Runner:
    plain: Json = {"model_id": str(folder), "dtype": mistralrs.ModelDType.F32}
    shard = None
    if sum(file.stat().st_size for file in folder.glob("*.safetensors")) >= _LARGE_BYTES:
        config = json.loads((folder / "config.json").read_bytes())
        if "quantization_config" not in config:
            if shard := quantize.cached_copy(folder, config):
                plain["from_uqff"] = [str(shard)]
            else:
                options["in_situ_quant"] = "Q8_0"
    which: Any = mistralrs.Which.Plain(**plain)
    # On a CPU, mistral.rs evicts nothing from its cache of prompts, so every call would keep
    # its memory for good: 100 MB or more on a model of 1.7 billion weights.
    runner = mistralrs.Runner(which=which, token_source="none", prefix_cache_n=0, **options)
    if shard:
        quantize.release_pages(shard)
    return runner


def _settings(job: Job) -> Json:
    settings = {name: value for name, value in job.sampling.items() if value is not None}
    if (stop := settings.pop("stop", None)) is not None:
        settings["stop_seqs"] = [stop] if isinstance(stop, str) else stop
    if job.reasoning_effort:
        # This is the only one of the providers' efforts that mistral.rs does not know.
        is_minimal = job.reasoning_effort == "minimal"
        settings["reasoning_effort"] = "low" if is_minimal else job.reasoning_effort
    return settings | {"max_tokens": job.max_tokens, "temperature": job.temperature}


def _until(stops: list[str], chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """mistral.rs misses a stop that is a token itself, such as "Two", inside another: " Two"."""
    answer = TextBefore(stops)
    for chunk in chunks:
        chunk.text, after = answer.feed(chunk.text)
        if after is not None:
            chunk.finish = "stop"
        if chunk.finish:
            chunk.text += answer.held
            yield chunk
            return
        yield chunk


def _to_chunk(response: Any) -> Chunk:
    choice = response.choices[0]
    delta = choice.delta
    chunk = Chunk(text=delta.content or "", reasoning=delta.reasoning_content or "")
    for call in delta.tool_calls or ():
        chunk.calls.append(
            CallPart(call.index, call.id, call.function.name, call.function.arguments)
        )
    if response.usage:
        chunk.tokens = Tokens(response.usage.prompt_tokens, response.usage.completion_tokens)
    if reason := choice.finish_reason:
        chunk.finish, chunk.finish_reason = finish_for(reason), reason
    return chunk
