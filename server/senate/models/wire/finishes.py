"""What each provider's reason for ending a reply means."""

from senate.models.seam import Chunk, Finish

_REASONS: dict[Finish, str] = {
    "stop": "stop end_turn stop_sequence eos eos_token complete completed",
    "tools": "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded "
    "continuation",
    "refused": "content_filter content_filtered refusal sensitive guardrail_intervened error_toxic "
    "safety recitation language blocklist prohibited_content spii model_armor escalation "
    "image_safety image_prohibited_content image_recitation pup_limited_disabled",
    "malformed": "schema_enforcement_failed malformed_function_call malformed_response "
    "malformed_tool_use malformed_model_output unexpected_tool_call",
    "failed": "error abort network_error insufficient_system_resource timeout other",
}
_FINISHES = {reason: finish for finish, reasons in _REASONS.items() for reason in reasons.split()}


def finish_for(reason: str) -> Finish:
    # Gemini's imitation of OpenAI writes "function_call_filter: MALFORMED_FUNCTION_CALL".
    return _FINISHES.get(reason.rpartition(" ")[2].lower(), "unknown")


def end_reply(chunk: Chunk, reason: str, explanation: str | None = None) -> None:
    """Notes why the reply ended. A later plain "stop" does not hide an earlier reason."""
    if chunk.finish in (None, "stop"):
        chunk.finish = finish_for(reason)
        chunk.finish_reason = f"{reason}: {explanation}" if explanation else reason
