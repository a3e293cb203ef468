import pytest


@pytest.fixture(params=["openai", "responses", "anthropic", "gemini", "litellm"])
def wired(request, serve, model):
    """A server whose default model is reached over each wire in turn."""
    if request.param == "openai":
        return serve()
    if request.param in ("responses", "gemini"):
        return serve(providers={"test": {"transport": request.param}})
    anthropic = {"base_url": model.origin, "transport": request.param, "api_key_env": "KEY"}
    return serve(
        {"KEY": "a-key-for-tests"},
        provider={"name": "anthropic", "model": "claude-haiku-4-5"},
        providers={"anthropic": anthropic},
    )
