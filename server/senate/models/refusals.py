"""Learns what a model accepts from the words with which its provider refuses a request.

Each rule fires only if the request had the part that the provider complains of. A lesson is kept
for other calls only once a try that follows it has succeeded. Providers quote the request in their
errors, so what looks like a complaint may be a caller's own words, and those must teach nothing.
"""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from senate import v1 as pb
from senate.models.adaptation import (
    is_reasoning,
    sampling_parameters,
    thinking_budget,
    uses_responses,
)
from senate.models.failures import ProviderError
from senate.models.profiles import EFFORTS, Feature, Profile, ResponsesCase
from senate.models.seam import Request

# Callers choose schemas and parameters, so what is remembered of them must have a bound.
_MOST_REMEMBERED = 64
_MOST_LESSONS = 8


class Lesson(NamedTuple):
    # New values for fields of the profile.
    changes: dict[str, Any]
    # Whether it holds for the model, and not only for this conversation.
    lasts: bool = True


class Lessons:
    """Follows the refusals of one call. `profile` is the one for its next try."""

    __slots__ = ("_is_doubtful", "_latest", "_tried", "lasting", "profile")

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        # The changes that hold for other calls too, if this one goes on to succeed.
        self.lasting: dict[str, Any] = {}
        self._tried = [profile]
        self._latest: tuple[Request, Lesson] | None = None
        self._is_doubtful = False

    def learn(self, request: Request, failure: ProviderError) -> bool:
        """Whether the failure shows another form of the request that is worth a try."""
        if len(self._tried) > _MOST_LESSONS or not (lesson := _lesson(request, failure)):
            return False
        profile = dataclasses.replace(self.profile, **lesson.changes)
        if profile in self._tried:
            return False
        self._tried.append(profile)
        self.profile = profile
        if self._is_in_doubt(request, failure):
            self._is_doubtful, self.lasting = True, {}
        elif lesson.lasts:
            self.lasting |= lesson.changes
        self._latest = request, lesson
        return True

    def _is_in_doubt(self, request: Request, failure: ProviderError) -> bool:
        # An effort of the caller's own wording is quoted in its refusal, and goes with a lesson.
        if self._is_doubtful or request.prompt.reasoning_effort not in ("", *EFFORTS):
            return True
        # A complaint that outlives its remedy was misread.
        return self._latest is not None and _lesson(self._latest[0], failure) == self._latest[1]


def _lesson(request: Request, failure: ProviderError) -> Lesson | None:
    said = str(failure).lower()
    if failure.status in (404, 405, 501) and (lesson := _no_responses(request, said)):
        return lesson
    # Groq mentions the context window when it refuses a `max_tokens`.
    if failure.reason == pb.ERROR_REASON_CONTEXT_OVERFLOW:
        return _output_limit(request, said)
    if failure.reason != pb.ERROR_REASON_PROVIDER_REJECTED or failure.ask_again:
        return None
    # This quotes a caller's tool, and no lesson would mend it.
    if re.search(r"schema for function|input_schema|function_declarations", said):
        return None
    return next(filter(None, (rule(request, said) for rule in _RULES)), None)


def _no_responses(request: Request, said: str) -> Lesson | None:
    is_served = re.search(r"(model|deployment)\b.{0,300}(not exist|not.found)|item with id", said)
    profile = request.profile
    if profile.has_chat and uses_responses(request.prompt, profile) and not is_served:
        return Lesson({"has_responses": False})
    return None


def _needs_responses(request: Request, said: str) -> Lesson | None:
    prompt, profile = request.prompt, request.profile
    complaint = r"v1/responses|responses api|not a chat model|chatcompletion operation does not"
    if uses_responses(prompt, profile) or not re.search(complaint, said):
        return None
    case: ResponsesCase = "all"
    if prompt.tools and "tool" in said:
        case = "tools_while_reasoning" if is_reasoning(prompt, profile) else "tools"
    return Lesson({"has_responses": True, "responses_for": profile.responses_for | {case}})


def _schema(request: Request, said: str) -> Lesson | None:
    schema = request.prompt.output_schema
    complaint = (
        r"response.?format|output.format|(output_config|text)\.format|schema|grammar|json mode"
        r"|response.mime.type"
    )
    if not schema or not re.search(complaint, said):
        return None
    return Lesson({"refused_schemas": _adding(request.profile.refused_schemas, hash(schema))})


def _stale_reasoning(request: Request, said: str) -> Lesson | None:
    """The tools may have changed since the model reasoned, or the key may be another account's."""
    complaint = (
        r"invalid\W+signature|bound to a different|blocks.*cannot be modified|thought.signature"
        r"|encrypted.content.*(verif|decrypt)|(of type|required)\W+reasoning|item with id\W+rs_"
    )
    has_reasoning = any(message.provider_state for message in request.prompt.messages)
    if has_reasoning and re.search(complaint, said):
        return Lesson({"resends_reasoning": "none"}, lasts=False)
    return None


def _missing_reasoning(request: Request, said: str) -> Lesson | None:
    if re.search(r"reasoning_content.*(passed back|missing)|missing.*reasoning_content", said):
        return Lesson({"demands_reasoning_content": True})
    if re.search(r"missing a thought.signature", said):
        return Lesson({"demands_signatures": True})
    # Claude cannot begin to think in the middle of a turn, such as one that a fallback began.
    if re.search(r"start with a thinking block|expected\W+thinking", said):
        return Lesson({"efforts": (), "reasons_by_default": False}, lasts=False)
    return None


def _thinking_style(request: Request, said: str) -> Lesson | None:
    prompt, profile = request.prompt, request.profile
    if not is_reasoning(prompt, profile):
        return None
    if thinking_budget(prompt, profile) is not None:
        if re.search(r"thinking\W+type\W+enabled|thinking.?budget.*not supported", said):
            return Lesson({"thinking_budget": None, "efforts": EFFORTS[2:]})
    elif re.search(r"adaptive thinking is not supported|thinking.?level is not supported", said):
        return Lesson(
            {"thinking_budget": (1024, 24_576), "efforts": EFFORTS, "reasons_by_default": False}
        )
    elif not prompt.reasoning_effort and "only enabled when thinking is enabled" in said:
        return Lesson({"reasons_by_default": False})
    if re.search(r"thinking is not (supported|enabled)|does not support thinking", said):
        return Lesson({"efforts": (), "reasons_by_default": False})
    return None


def _effort(request: Request, said: str) -> Lesson | None:
    effort, profile = request.prompt.reasoning_effort, request.profile
    # An effort that is refused only beside tools is good for other calls.
    if effort not in EFFORTS or (request.prompt.tools and _has_word(said, "tools")):
        return None
    if effort == "none" and "between_tools" in said and profile.thinking_off == "disabled":
        return Lesson({"thinking_off": "between_tools"})
    refuses_off = r"thinking\W+type\W+(disabled|between)|disable thinking|thinking mode|mandatory"
    is_about_it = re.search(rf"effort|thinking.?level|value: '{effort}'", said)
    if not (is_about_it or (effort == "none" and re.search(refuses_off, said))):
        return None
    others = [each for each in profile.efforts or EFFORTS if each != effort]
    if listed := re.search(r"((supported|valid) (values|levels)|one of|should be)(.*)", said):
        others = [each for each in EFFORTS if each != effort and _has_word(listed[4], each)]
    elif effort != "none" and not _has_word(said, effort):
        # The complaint is of the parameter, whatever its value.
        others = []
    return Lesson({"efforts": tuple(others)})


def _limit_name(request: Request, said: str) -> Lesson | None:
    if request.prompt.max_tokens and re.search(r"use\W+max_completion_tokens", said):
        return Lesson({"max_tokens_field": "max_completion_tokens"})
    return None


def _output_limit(request: Request, said: str) -> Lesson | None:
    found = re.search(
        r"max.?(?:output.?|completion.?)?tokens\b(?:: \d+ >|.{0,80}? supports at most"
        r"|.{0,20} less than or equal to| is \[1,| value of \d+ but.{0,50}? to)\W*(\d{3,7})\b"
        r"|maximum tokens.{0,80}? model limit of (\d{3,7})\b",
        said,
    )
    if not found:
        return None
    most = int(found[1] or found[2]) - said.startswith(" (exclusive)", found.end())
    if most < (request.prompt.max_tokens or 0):
        return Lesson({"max_output_tokens": most})
    return None


_FEATURES: dict[Feature, str] = {
    "stream_options": r"stream_options|include_usage",
    "stream": r"verified to stream|'stream' does not support",
    "reasoning_summary": r"reasoning.summar",
    "encrypted_reasoning": r"encrypted content is not supported|\binclude\b.*not supported",
    "system_prompt": r"not support '(system|developer)'|system role not supported"
    r"|developer instruction is not enabled",
}


def _feature(request: Request, said: str) -> Lesson | None:
    prompt, lacks = request.prompt, request.profile.lacks
    on_responses = uses_responses(prompt, request.profile)
    used: dict[Feature, object] = {
        "stream_options": request.stream,
        "stream": request.stream,
        "reasoning_summary": on_responses,
        "encrypted_reasoning": on_responses,
        "system_prompt": prompt.system or prompt.output_schema,
    }
    for feature, complaint in _FEATURES.items():
        if used[feature] and feature not in lacks and re.search(complaint, said):
            return Lesson({"lacks": lacks | {feature}})
    return None


def _tier(request: Request, said: str) -> Lesson | None:
    asked, tiers = request.prompt.service_tier, request.profile.tiers
    if not asked or not re.search(rf"service.?tier|{asked} is not available", said):
        return None
    if asked in tiers:
        return Lesson({"tiers": {name: tiers[name] for name in tiers if name != asked}})
    return Lesson({"account_chooses_tier": False})


def _sampling(request: Request, said: str) -> Lesson | None:
    """A complaint about a value teaches nothing, or one caller could take a setting from all."""
    prompt, profile = request.prompt, request.profile
    # Without its stop sequences a reply would be another one, so those are never left out.
    sent = sampling_parameters(prompt).keys() - {"stop"}
    named = sorted(name for name in sent if _has_word(said, name.replace("_", ".?")))
    if {"temperature", "top_p"} <= set(named) and "both" in said:
        return Lesson({"takes_temperature_with_top_p": False})
    complaint = (
        r"unsupported param|is unsupported|n[o']t support(ed|s? param| the \w+ field)|deprecated"
        r"|not (permitted|allowed|enabled)|unrecognized|unknown (param|name|field)"
        r"|incompatible request argument|only (the default|be set|1\b)"
    )
    refused = named[:1] if re.search(complaint, said) else []
    # Gemini does not say which of them it means.
    if "penalty is not enabled" in said:
        refused = [name for name in sent if name.endswith("_penalty")]
    if refused:
        pairs = [(name, prompt.reasoning_effort) for name in refused]
        return Lesson({"refused_parameters": _adding(profile.refused_parameters, *pairs)})
    if "temperature" in named and (prompt.temperature or 0) > 1:
        return Lesson({"max_temperature": 1})
    return None


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"\b{word}\b", text) is not None


def _adding(remembered: frozenset[Any], *new: object) -> frozenset[Any]:
    return (remembered if len(remembered) < _MOST_REMEMBERED else frozenset()).union(new)


# A complaint about one thing may mention another, as in "temperature is not supported with
# reasoning_effort", or quote a schema's own words. So the order matters.
_RULES: list[Callable[[Request, str], Lesson | None]] = [
    _schema,
    _needs_responses,
    _missing_reasoning,
    _stale_reasoning,
    _limit_name,
    _output_limit,
    _feature,
    _tier,
    _sampling,
    _thinking_style,
    _effort,
]
