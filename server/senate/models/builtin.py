"""The providers that need no configuration beyond their key."""

from typing import Literal, NamedTuple


class Builtin(NamedTuple):
    """A provider's defaults."""

    # litellm's name for it, which also finds its prices.
    family: str
    transport: Literal["openai", "anthropic", "gemini", "litellm"]
    keys: tuple[str, ...]
    base_url: str | None = None
    # A cloud's SDK finds its own credentials. Any of these variables shows that there are some.
    credentials: tuple[str, ...] = ()
    # The variable that may hold another address.
    base_url_env: str = ""


_TOGETHER = Builtin(
    "together_ai",
    "openai",
    ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY"),
    "https://api.together.ai/v1",
)
_FIREWORKS = Builtin(
    "fireworks_ai",
    "openai",
    ("FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"),
    "https://api.fireworks.ai/inference/v1",
)
_VERTEX = Builtin(
    "vertex_ai",
    "litellm",
    (),
    credentials=("GOOGLE_APPLICATION_CREDENTIALS", "VERTEXAI_CREDENTIALS"),
)

BUILTIN = {
    "anthropic": Builtin(
        "anthropic", "anthropic", ("ANTHROPIC_API_KEY",), "https://api.anthropic.com"
    ),
    "azure": Builtin(
        "azure", "openai", ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY"), base_url_env="AZURE_API_BASE"
    ),
    "bedrock": Builtin(
        "bedrock", "litellm", ("AWS_BEARER_TOKEN_BEDROCK",), credentials=("AWS_SECRET_ACCESS_KEY",)
    ),
    "cerebras": Builtin("cerebras", "openai", ("CEREBRAS_API_KEY",), "https://api.cerebras.ai/v1"),
    "cohere": Builtin("cohere_chat", "litellm", ("COHERE_API_KEY",)),
    "deepseek": Builtin("deepseek", "openai", ("DEEPSEEK_API_KEY",), "https://api.deepseek.com/v1"),
    "fireworks": _FIREWORKS,
    "fireworks_ai": _FIREWORKS,
    "gemini": Builtin(
        "gemini",
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com/v1beta",
        base_url_env="GEMINI_API_BASE",
    ),
    "groq": Builtin("groq", "openai", ("GROQ_API_KEY",), "https://api.groq.com/openai/v1"),
    "mistral": Builtin("mistral", "openai", ("MISTRAL_API_KEY",), "https://api.mistral.ai/v1"),
    "openai": Builtin("openai", "openai", ("OPENAI_API_KEY",), "https://api.openai.com/v1"),
    "openrouter": Builtin(
        "openrouter", "openai", ("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1"
    ),
    "together": _TOGETHER,
    "together_ai": _TOGETHER,
    "vertex": _VERTEX,
    "vertex_ai": _VERTEX,
    "xai": Builtin("xai", "openai", ("XAI_API_KEY",), "https://api.x.ai/v1"),
}
