"""A model's chat template: what it can show, and showing it a conversation that has tool calls.

The Python API of mistral.rs passes on only each message's role and text, so a model would never
see its own earlier calls. Such a conversation is rendered here, with the variables and filters
that Hugging Face's templates expect, and mistral.rs is given the finished prompt.
"""

import json
import re
import time
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from senate.models.seam import Json
from senate.models.transports.local.protocol import Job

# The role of a message whose text is a whole prompt.
_PRERENDERED = "prerendered"
# These tags mark text for training, and show nothing themselves.
_TRAINING_TAG = re.compile(r"(\{%-?\s*)(end)?generation(?=\s*-?%\})")
_MARK = "probe_1b7e"
_PROBE_TOOL = {
    "type": "function",
    "function": {
        "name": _MARK,
        "description": "A tool.",
        "parameters": {"type": "object", "properties": {}, "required": []},
    },
}


class ChatTemplate:
    def __init__(self, folder: Path) -> None:
        file = folder / "tokenizer_config.json"
        config = json.loads(file.read_bytes()) if file.exists() else {}
        self._special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and token
        }
        named = _sources(folder, config)
        self._default = named.get("default", "")
        self.source = named.get("tool_use", self._default)
        question = {"role": "user", "content": "Hello"}
        try:
            self._template = _compile(self.source)
        except jinja2.TemplateError:
            # mistral.rs has a Jinja of its own, which may still read it.
            self._template = _compile("")
        self.shows_tools = self._shows_mark([question], tools=[_PROBE_TOOL])
        self._drops_system = self._shows_mark([{"role": "user", "content": _MARK}]) and (
            not self._shows_mark([{"role": "system", "content": _MARK}, question])
        )

    def for_mistralrs(self) -> str:
        """The model's own template, except that it lets a prerendered prompt through as it is."""
        # Jinja drops a template's last newline, and the first one after a tag.
        own = self._default.removesuffix("\n")
        through = f"{{% if messages[0].role == '{_PRERENDERED}' %}}{{{{ messages[0].content }}}}"
        return f"{through}{{% else %}}\n{own}{{% endif %}}"

    def fit(self, messages: list[Json]) -> list[Json]:
        """Moves the system prompt into the first message, if the template has no place for it."""
        if not (self._drops_system and messages[0]["role"] == "system"):
            return messages
        system, first, *rest = messages
        return [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]

    def prerender(self, job: Job) -> list[Json]:
        """The job's messages and tools as one message, for the template `for_mistralrs`."""
        variables: Json = {"enable_thinking": job.reasoning_effort != "none"}
        if job.reasoning_effort:
            variables["reasoning_effort"] = job.reasoning_effort
        messages = self.fit(as_templates_expect(job.messages))
        try:
            prompt = self._render(messages, tools=job.tools or None, **variables)
        except jinja2.TemplateError as error:
            raise ValueError(f"its chat template refuses the conversation: {error}") from None
        return [{"role": _PRERENDERED, "content": prompt}]

    def _render(self, messages: list[Json], tools: list[Any] | None = None, **more: Any) -> str:
        return self._template.render(
            self._special_tokens, messages=messages, tools=tools, add_generation_prompt=True, **more
        )

    def _shows_mark(self, messages: list[Json], tools: list[Any] | None = None) -> bool:
        try:
            return _MARK in self._render(messages, tools)
        except Exception:  # A template's expressions can raise anything.
            return False


def _sources(folder: Path, config: Json) -> dict[str, str]:
    """A model's templates by name. Some have one for "tool_use" beside the "default"."""
    stated = config.get("chat_template") or []
    if isinstance(stated, str):
        stated = [{"name": "default", "template": stated}]
    named = {each["name"]: each["template"] for each in stated}
    files = [folder / "chat_template.jinja", *folder.glob("additional_chat_templates/*.jinja")]
    for file in filter(Path.exists, files):
        named["default" if file is files[0] else file.stem] = file.read_text(encoding="utf-8")
    return named


def _compile(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
    return environment.from_string(_TRAINING_TAG.sub(r"\1\2with", source))


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML and sorts keys, which is not what models were trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def as_templates_expect(messages: list[Json]) -> list[Json]:
    """Arguments are objects, text is never null, and a result names its tool."""
    names: dict[str, str] = {}
    converted = []
    for message in messages:
        changes: Json = {"content": message["content"] or ""}
        for call in message.get("tool_calls", ()):
            function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
            changes.setdefault("tool_calls", []).append(call | {"function": function})
            names[call["id"]] = function["name"]
        if message["role"] == "tool":
            changes["name"] = names.get(message["tool_call_id"], "")
        converted.append(message | changes)
    return converted
