"""Advice for a config that was written for Heartbit, a Rust agent library.

Senate shares the layout of Heartbit's `[provider]`, `[orchestrator]` and `[[agents]]`. Its other
keys are refused and not ignored, because some of them, such as `permissions`, are safeguards.
"""

from collections.abc import Iterable

from senate.errors import suggest

_REMOVE = "remove it"
_ADVICE_BY_TABLE = {
    "": {
        "permissions": "list tools in an agent's `require_approval`, or in [mcp.NAME] `tools`",
        "memory": "set `shared_memory` in [orchestrator]; notes are kept in [store]",
        "knowledge": "serve the documents from an MCP server, in [mcp.NAME]",
        "restate": "remove it, since every run is durable; for replicas, see [cluster]",
        "daemon": "use `senate serve`, with [server] and [auth]",
        "variables": "pass them as a run's `vars`",
        **dict.fromkeys(("guardrails", "lsp", "workspace"), _REMOVE),
    },
    "provider": {
        "retry": "set `max_retries` in [providers.NAME]",
        "prompt_caching": "remove it, since prompts are cached without it",
        "cascade": "remove it; `fallback_models` names models to try after a failure",
    },
    "telemetry": {"service_name": "set the variable OTEL_SERVICE_NAME"},
    "agents": {
        "response_schema": "rename it to `output_schema`",
        "run_timeout_seconds": "write `limits = { timeout = SECONDS }`",
        "tool_timeout_seconds": "set `timeout_seconds` in [mcp.NAME]",
        **dict.fromkeys(("context_strategy", "summarize_threshold", "session_prune"), _REMOVE),
        **dict.fromkeys(("dispatch_mode", "max_tool_output_bytes", "tool_profile"), _REMOVE),
    },
}


def unknown_key(table: str, key: str, known: Iterable[str]) -> str:
    """What is wrong with a key of a config. `table` is the innermost one, or empty at the top."""
    if advice := _ADVICE_BY_TABLE.get(table, {}).get(key):
        return f"Senate does not have this key of Heartbit's; {advice}"
    return f"unknown key; {suggest(key, known)}"
