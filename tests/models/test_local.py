"""A real model, in a real worker process."""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import anyio
import huggingface_hub
import psutil
import pytest

from senate import v1 as pb
from senate.config import parse_config
from senate.errors import NodeError
from senate.models.call import Prompt
from senate.models.gateway import Models
from tests.models.harness import RecordingMeter, calls_in, until, user
from tests.support.flows import agent
from tests.support.llama_cpp import TEMPLATE, WEATHER
from tests.support.server import SENATE, eventually, kind

pytestmark = pytest.mark.anyio

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = [f"local/{REPOSITORY}"]
SENTIMENT = {
    "type": "object",
    "properties": {"sentiment": {"enum": ["positive", "negative"]}},
    "required": ["sentiment"],
    "additionalProperties": False,
}
STORY = "Write a story of ten long chapters."
# It shows no tools. The model is too small to call one without this example before it.
TEMPLATE_WITH_EXAMPLE = """\
{%- set example = [
  {'role': 'user', 'content': 'What is the weather in Rome?'},
  {'role': 'assistant', 'content': '<tool_call>[{"name": "weather", "arguments": {"city": "Rome"}}]</tool_call>'},
  {'role': 'user', 'content': 'The tool weather returned:\\nsunny'},
  {'role': 'assistant', 'content': 'It is sunny.'},
] -%}
{%- for m in messages[:1] + example * 2 + messages[1:] -%}
{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}
{%- endfor -%}
{{ '<|im_start|>assistant\\n' }}"""  # noqa: E501


def workers(parent=None):
    children = psutil.Process(parent).children()
    alive = [child for child in children if not has_ended(child)]
    return [child for child in alive if "senate.models.transports.local.worker" in child.cmdline()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def with_template(folder, template):
    """The model, in a folder, with another chat template."""
    files = ["*.json", "*.safetensors"]
    for file in Path(huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=files)).iterdir():
        (folder / file.name).symlink_to(file)
    config = folder / "tokenizer_config.json"
    changed = json.loads(config.read_text()) | {"chat_template": template}
    config.unlink()
    config.write_text(json.dumps(changed))
    return str(folder)


def local_models(name):
    return Models(parse_config({"providers": {"local": {"models": [name]}}}), {})


@pytest.fixture(scope="module")
async def models():
    async with local_models(REPOSITORY) as models:
        yield models


async def test_it_answers_in_the_schema_for_free_and_in_silence(models, capfd):
    meter = RecordingMeter()
    prompt = Prompt(
        "Classify the sentiment of the sentence. Answer in JSON.",
        [user("I love this product, it is wonderful")],
        output_schema=json.dumps(SENTIMENT),
        temperature=0,
        max_tokens=40,
        stream=True,
    )
    reply = await models.complete(NAMES, prompt, meter)

    assert json.loads(reply.message.text) == {"sentiment": "positive"}
    assert meter.last.text == reply.message.text
    used = meter.last.used
    assert used.input_tokens > used.output_tokens > 0
    assert (used.HasField("cost_usd"), used.cost_usd, used.estimated) == (True, 0, False)
    assert capfd.readouterr().out == ""


async def test_it_takes_many_calls_at_once(models):
    prompt = Prompt("", [user("Hello")], max_tokens=2, allow_truncation=True)
    calls = (models.complete(NAMES, prompt, RecordingMeter()) for _ in range(12))
    assert all(reply.message.text for reply in await asyncio.gather(*calls))


async def test_cancelling_stops_the_model(models):
    meter = RecordingMeter()
    # The schema keeps the model from ever coming to an end by itself.
    endless = json.dumps({"type": "array", "items": {"const": "again"}, "minItems": 2000})
    prompt = Prompt("", [user("Go on.")], output_schema=endless, stream=True)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(models.complete, NAMES, prompt, meter)
        await until(lambda: meter.tries and meter.last.text)
        tasks.cancel_scope.cancel()
    assert meter.last.outcome.reason == pb.ERROR_REASON_CANCELLED

    (worker,) = workers()
    with anyio.fail_after(20):
        while await anyio.to_thread.run_sync(worker.cpu_percent, 0.3) > 5:
            pass


async def test_it_takes_sampling_parameters(models):
    async def count(**extra):
        prompt = Prompt(
            "",
            [user("Count from one to ten in words.")],
            temperature=extra.pop("temperature", 0),
            max_tokens=8,
            allow_truncation=True,
            reasoning_effort="minimal",
            extra_json=json.dumps(extra),
        )
        return (await models.complete(NAMES, prompt, RecordingMeter())).message.text

    likeliest = await count()
    assert await count(stop="Two") == await count(stop=["Two"]) == likeliest.partition("Two")[0]
    for only_the_likeliest in ({"top_k": 1}, {"top_p": 0.001}):
        assert await count(temperature=2, **only_the_likeliest) == likeliest
    assert await count(min_p=0.1, frequency_penalty=-2, presence_penalty=-2) != likeliest


async def test_a_schema_that_has_no_grammar_is_only_stated(models):
    schema = json.dumps({"type": "object", "not": {"required": ["a"]}})
    prompt = Prompt("", [user("Hi")], output_schema=schema, max_tokens=2, allow_truncation=True)
    assert (await models.complete(NAMES, prompt, RecordingMeter())).message.text


async def test_a_worker_that_dies_is_started_again(models):
    meter = RecordingMeter()
    prompt = Prompt(
        "", [user(STORY)], temperature=0, max_tokens=30, allow_truncation=True, stream=True
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(models.complete, NAMES, prompt, meter)
        await until(lambda: meter.tries and meter.last.text)
        (killed,) = workers()
        killed.kill()

    lost, retried = meter.tries
    assert lost.outcome.reason == pb.ERROR_REASON_PROVIDER_UNAVAILABLE
    assert "process was killed by signal 9" in str(lost.outcome)
    assert retried.outcome.message.text.startswith(lost.text)
    assert killed not in workers()


@pytest.mark.parametrize(
    ("prompt", "reason"),
    [
        (Prompt("", [user("hi there " * 9000)]), pb.ERROR_REASON_CONTEXT_OVERFLOW),
        (
            Prompt("", [user("Write a long story.")], temperature=0, max_tokens=2),
            pb.ERROR_REASON_REPLY_TRUNCATED,
        ),
        (
            Prompt("", [user("Look")], attachments=[pb.Attachment()]),
            pb.ERROR_REASON_PROVIDER_REJECTED,
        ),
    ],
    ids=["overflow", "truncation", "attachment"],
)
async def test_its_failures_have_their_reasons(models, prompt, reason):
    with pytest.raises(NodeError) as raised:
        await models.complete(NAMES, prompt, RecordingMeter())
    assert raised.value.reason == reason


async def test_a_folder_with_no_model_names_the_remedy(tmp_path):
    meter = RecordingMeter()
    async with local_models(str(tmp_path)) as models:
        with pytest.raises(NodeError, match="safetensors"):
            await models.complete([f"local/{tmp_path}"], Prompt("", [user("hi")]), meter)
    assert meter.last.used == pb.Usage()


@pytest.mark.parametrize(
    "template", [TEMPLATE.read_text(), TEMPLATE_WITH_EXAMPLE], ids=["in the template", "prompted"]
)
async def test_a_tool_loop(tmp_path, template):
    folder = with_template(tmp_path, template)
    messages = [user("What is the weather in Oslo?")]
    prompt = Prompt("", messages, tools=[WEATHER], temperature=0, max_tokens=60, stream=True)
    first, second = RecordingMeter(), RecordingMeter()
    async with local_models(folder) as models:
        reply = await models.complete([f"local/{folder}"], prompt, first)
        assert calls_in(reply) == [("weather", {"city": "Oslo"})]
        assert first.last.text == reply.message.text == ""

        call_id = reply.message.tool_calls[0].id
        messages += reply.message, pb.Message(role=pb.ROLE_TOOL, tool_call_id=call_id, text="foggy")
        reply = await models.complete([f"local/{folder}"], prompt, second)

    assert "foggy" in reply.message.text == second.last.text
    # The second prompt has the whole of the call in it.
    before = first.last.used
    assert second.last.used.input_tokens > before.input_tokens + before.output_tokens


async def test_a_template_that_shows_tools_is_unchanged_for_a_call_without_any(tmp_path):
    folder = with_template(tmp_path, "{{ tools or '' }}{{ messages[0].content }}\n")
    prompt, meter = Prompt("", [user("one two")], max_tokens=1, temperature=0), RecordingMeter()
    async with local_models(folder) as models:
        with pytest.raises(NodeError, match="token limit"):
            await models.complete([f"local/{folder}"], prompt, meter)
    assert meter.last.used.input_tokens == 2


def test_a_worker_has_no_key_and_dies_with_its_server(serve_process):
    keys = {"OPENAI_API_KEY": "sk-one", "MY_GATEWAY": "two", "AWS_SECRET_ACCESS_KEY": "three"}
    server = serve_process(keys, providers={"local": {"models": [REPOSITORY]}})
    run_id = server.caller.start(agent("a", model=NAMES[0]), STORY, text_deltas=True)
    next(event for event in server.caller.watch(run_id) if kind(event) == "text_delta")
    (worker,) = workers(server.process.pid)
    assert not keys.keys() & worker.environ().keys()

    # Stopped, it can no more notice the server's death than when it is loading weights.
    worker.suspend()
    try:
        server.stop(signal.SIGKILL)
        eventually(lambda: has_ended(worker))
    finally:
        if not has_ended(worker):
            worker.kill()


def test_ctrl_c_ends_the_worker_without_a_traceback(tmp_path):
    flow = tmp_path / "flow.yaml"
    flow.write_text("name: teller\nagent: {system_prompt: Tell stories.}")
    command = [SENATE, "run", flow, STORY, "--model", NAMES[0], "--store", tmp_path / "senate.db"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        (worker,) = eventually(lambda: workers(process.pid))
        eventually(lambda: worker.num_threads() > 1)
        # A terminal signals the whole of the foreground process group.
        os.killpg(process.pid, signal.SIGINT)
        printed = process.communicate()[1]
    assert (process.returncode, "Traceback" in printed) == (130, False), printed
    eventually(lambda: has_ended(worker))
