"""Imports litellm, which takes seconds, set up so that it fetches, prints and limits nothing."""

# ruff: noqa: E402
import logging
import os
import warnings

# litellm reads these as it is imported.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_MODE="PRODUCTION",  # No .env file is loaded.
    # Not 0, which litellm documents as unlimited. The cap also applies to its httpx clients.
    AIOHTTP_CONNECTOR_LIMIT=str(1 << 30),
    REPEATED_STREAMING_CHUNK_LIMIT=str(1 << 30),  # A reply may rightly repeat itself.
)
warnings.filterwarnings("ignore", ".*using the `ReadOnly` qualifier")
# Its log goes to stdout, and quotes providers' errors with whatever keys are in them.
for _logger in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
    logging.getLogger(_logger).disabled = True

import litellm

litellm.suppress_debug_info = True
litellm.turn_off_message_logging = True
litellm.disable_streaming_logging = True
# It would pass its own count off as the provider's, and may download a tokenizer to make it.
litellm.disable_token_counter = True
litellm.disable_hf_tokenizer_download = True

__all__ = ["litellm"]
