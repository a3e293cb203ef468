"""Fits a prompt to what a model accepts, so that the wires only have to write it down."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from senate import v1 as pb
from senate.models.call import Prompt
from senate.models.profiles import EFFORTS, Profile
from senate.models.seam import Json
from senate.models.text import to_json

# A model that takes no temperature takes none of these either.
_SAMPLING = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
_BUDGETS = {"minimal": 0, "low": 1024, "medium": 4096, "high": 16384, "xhigh": 24576, "max": 32768}
# The Responses API refuses a lower limit.
_LEAST_RESPONSES_TOKENS = 16


def adapt(prompt: Prompt, profile: Profile) -> Prompt:
    """The nearest prompt that the model takes."""
    prompt = replace(prompt)
    if max_tokens := prompt.max_tokens or profile.default_max_tokens:
        prompt.max_tokens = min(max_tokens, profile.max_output_tokens or max_tokens)
    if prompt.reasoning_effort:
        prompt.reasoning_effort = _nearest_effort(prompt, profile)
    if prompt.temperature is not None or prompt.extra_json:
        _adapt_sampling(prompt, profile)
    if prompt.service_tier and prompt.service_tier not in profile.tiers:
        # Naming no tier would let the account choose a dearer one.
        prompt.service_tier = "default" if profile.account_chooses_tier else ""
    if profile.resends_reasoning != "all":
        end = prompt.input_index if profile.resends_reasoning == "turn" else len(prompt.messages)
        prompt.messages = [*_without_reasoning(prompt.messages[:end]), *prompt.messages[end:]]
    if prompt.max_tokens and uses_responses(prompt, profile):
        prompt.max_tokens = max(prompt.max_tokens, _LEAST_RESPONSES_TOKENS)
    return prompt


def is_reasoning(prompt: Prompt, profile: Profile) -> bool:
    effort = prompt.reasoning_effort
    return effort != "none" if effort else profile.reasons_by_default


def uses_responses(prompt: Prompt, profile: Profile) -> bool:
    """Whether a call on OpenAI's wires goes to the Responses API, and not to chat completions."""
    if not profile.has_responses:
        return False
    cases = profile.responses_for
    if prompt.tools and (
        "tools" in cases or ("tools_while_reasoning" in cases and is_reasoning(prompt, profile))
    ):
        return True
    if profile.pdf_part is None and any(map(is_pdf, prompt.attachments)):
        return True
    return "all" in cases or ("max_effort" in cases and prompt.reasoning_effort == "max")


def is_pdf(attachment: pb.Attachment) -> bool:
    return not attachment.media_type.startswith("image/")


def thinking_budget(prompt: Prompt, profile: Profile) -> int | None:
    """The tokens that the effort stands for, or None if the model is to be told the effort."""
    if profile.thinking_budget is None or prompt.reasoning_effort not in _BUDGETS:
        return None
    least, most = profile.thinking_budget
    # Thinking comes out of max_tokens, so half is left for the answer.
    room = prompt.max_tokens // 2 if prompt.max_tokens else most
    return max(min(_BUDGETS[prompt.reasoning_effort], most, room), least)


def sampling_parameters(prompt: Prompt) -> Json:
    """The temperature and the extra parameters, under OpenAI's names."""
    parameters: Json = msgspec.json.decode(prompt.extra_json) if prompt.extra_json else {}
    if prompt.temperature is not None:
        parameters["temperature"] = prompt.temperature
    return parameters


def _nearest_effort(prompt: Prompt, profile: Profile) -> str:
    effort, taken = prompt.reasoning_effort, profile.efforts
    if taken == ():
        return ""
    if taken is None or effort not in EFFORTS:
        return effort
    if profile.thinking_budget and "none" in taken:
        least = profile.thinking_budget[0]
        if prompt.max_tokens is not None and prompt.max_tokens <= least:
            return "none"
    # A caller who asked for some reasoning gets some, if only the model's default. Of two that are
    # as near, the cheaper wins.
    choices = [each for each in taken if each != "none" or effort == "none"]
    asked = EFFORTS.index(effort)
    return min(choices, key=lambda each: abs(EFFORTS.index(each) - asked), default="")


def _adapt_sampling(prompt: Prompt, profile: Profile) -> None:
    refuses_all = profile.sampling == "never" or (
        profile.sampling == "unless_reasoning" and is_reasoning(prompt, profile)
    )
    parameters = {
        name: value
        for name, value in sampling_parameters(prompt).items()
        if not (refuses_all and name in _SAMPLING)
        and (name, prompt.reasoning_effort) not in profile.refused_parameters
    }
    prompt.temperature = parameters.pop("temperature", None)
    if prompt.temperature is not None:
        prompt.temperature = min(prompt.temperature, profile.max_temperature)
        if not profile.takes_temperature_with_top_p:
            parameters.pop("top_p", None)
    prompt.extra_json = to_json(parameters) if parameters else ""


def _without_reasoning(messages: Sequence[pb.Message]) -> list[pb.Message]:
    return [
        pb.Message(role=message.role, text=message.text, tool_calls=message.tool_calls)
        if message.provider_state and message.role == pb.ROLE_ASSISTANT
        else message
        for message in messages
    ]
