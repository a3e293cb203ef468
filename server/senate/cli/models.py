"""Models to suggest to someone who has named none."""

LOCAL_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"

# By the variable that holds the provider's key.
HOSTED_MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-haiku-4-5",
    "OPENAI_API_KEY": "openai/gpt-5.4-mini",
    "GEMINI_API_KEY": "gemini/gemini-3.8-flash",
}

HOW_TO_PICK = "\n".join(
    [
        "no model is named; pick one, or write a config with `senate init`:",
        *(f"--model {model:<42} needs {key}" for key, model in HOSTED_MODELS.items()),
        f"--model {LOCAL_MODEL:<42} a tiny one on this machine, with no key",
    ]
)
