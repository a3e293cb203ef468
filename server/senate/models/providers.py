"""Which providers exist, where they are, and which of their models a caller may name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from senate.config import Config, ModelChoice, Provider
from senate.errors import ConfigError, needs_extra, quote, suggest
from senate.lazy import import_now, imported
from senate.models import profiles
from senate.models.builtin import BUILTIN, Builtin
from senate.models.extra_parameters import RESERVED
from senate.models.profiles import Profile

LOCAL = "local"
_LOCAL_CONCURRENCY = 4
LITELLM_PRICES = "senate.models.prices.litellm"

# Some providers put the model in the URL's path, so it holds nothing that could steer a URL.
_MODEL = re.compile(r"(?!.*(?://|\.\.))[\w@][\w.:@/+=-]{0,255}", re.ASCII)
_SECRET_VARIABLE = re.compile("KEY|SECRET|TOKEN|PASSWORD")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One provider, with the config, the environment and the defaults put together."""

    name: str
    settings: Provider
    # A module of `transports`. Both of OpenAI's wires are in the one named "openai".
    transport: str
    # litellm's name for it. None for a server that only speaks another provider's wire.
    family: str | None = None
    base_url: str | None = None
    key: str | None = field(default=None, repr=False)
    proxy: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    # The models that the operator wrote in the config.
    named: frozenset[str] = frozenset()
    # Why none of its models can be used.
    fault: str | None = None

    def model_fault(self, model: str) -> str | None:
        if self.fault or model in self.named:
            return self.fault
        if self.name == LOCAL or self.settings.models is not None:
            return (
                f"{quote(model)} is not among the models of [providers.{self.name}] in the "
                f"server's config; add it there, or {suggest(model, self.named)}"
                if self.named
                else f"{quote(model)} is not allowed; list it under models in "
                f"[providers.{self.name}] in the server's config"
            )
        if not _MODEL.fullmatch(model):
            return f"{quote(model)} is not a model's name; use letters, digits and . : @ / + = - _"
        # litellm reads such names as routes: to other regions, accounts, services or providers.
        is_route = self.transport == "litellm" and ("/" in model or model.startswith("arn:"))
        if is_route and self.family and not imported(LITELLM_PRICES).has_model(self.family, model):
            return (
                f"{quote(model)} is not a known model of {self.name}; list it under models in "
                f"[providers.{self.name}] in the server's config"
            )
        return None

    @property
    def is_at_home(self) -> bool:
        """Whether it is reached at the provider's own address, and not through a gateway."""
        builtin = BUILTIN.get(self.name)
        return builtin is not None and self.base_url == builtin.base_url

    def base_model(self, model: str) -> str:
        """The maker's name for the model that goes by this name here."""
        return self.settings.base_models.get(model, model)

    def profile(self, model: str) -> Profile:
        """What the table says of the model, and then what the operator says."""
        settings = self.settings
        profile = profiles.look_up(self._row_name(), self.base_model(model))
        allowed = profile.extra_parameters
        if settings.transport == "responses":
            profile = replace(profile, responses_for=frozenset({"all"}), has_chat=False)
            allowed &= {"top_p"}
        elif settings.transport == "openai":
            profile = replace(profile, responses_for=frozenset(), has_responses=False)
        elif self.transport == "litellm" and self.family not in ("openai", "azure"):
            # litellm may enforce a schema by forcing a tool of its own on the model.
            profile = replace(profile, takes_schema_with_tools=False)
        is_openais_wire = self.transport == "openai" or (
            self.transport == "litellm" and self.family in (None, "openai", "azure")
        )
        return replace(
            profile,
            has_responses=profile.has_responses and is_openais_wire,
            extra_parameters=allowed.union(settings.extra_parameters),
            max_tokens_field=settings.max_tokens_field or profile.max_tokens_field,
        )

    def _row_name(self) -> str:
        """The provider whose rows in the table of profiles apply."""
        if self.transport == "anthropic":
            return "anthropic" if self.family == "anthropic" else profiles.ANTHROPIC_LIKE
        if self.transport == "gemini":
            return "gemini" if self.family == "gemini" else profiles.GEMINI_LIKE
        if self.transport == LOCAL:
            return LOCAL
        if self.transport == "litellm" and self.family not in (None, "openai"):
            return self.family or ""
        host = urlsplit(self.base_url or "https://api.openai.com").hostname or ""
        if host.endswith(".openai.com"):
            return "openai"
        if host.endswith(".openai.azure.com"):
            return "azure"
        # These names say nothing of a server that was given another address, or another wire.
        is_other = self.family in (None, "openai", "anthropic", "gemini")
        return profiles.OPENAI_LIKE if is_other else self.family or ""


def find_endpoints(config: Config, environ: Mapping[str, str]) -> dict[str, Endpoint]:
    """Every provider that has a name here. Those that cannot be used say why in `fault`."""
    declared = dict(config.providers)
    choices = list(filter(None, [config.provider, *(agent.provider for agent in config.agents)]))
    for choice in choices:
        declared[choice.name] = _merge(declared.get(choice.name, Provider()), choice)
    endpoints = {}
    for name in {LOCAL, *BUILTIN, *declared}:
        if not name or "/" in name:
            raise ConfigError(f"provider {quote(name)}: a name is not empty and holds no '/'")
        settings = declared.get(name, Provider())
        if reserved := RESERVED.intersection(settings.extra_parameters):
            raise ConfigError(
                f"providers.{name}.extra_parameters: Senate decides {quote(min(reserved))}, so "
                "that limits hold; remove it"
            )
        named = {choice.model for choice in choices if choice.name == name}
        named.update(settings.models or ())
        # No deployment has a slash in its name, so one like responses/mine is a route of litellm's.
        if name == "azure" and settings.transport is None and any("/" in each for each in named):
            settings = settings.model_copy(update={"transport": "litellm"})
        if name == LOCAL:
            endpoint = _local(settings)
        else:
            endpoint = _hosted(name, settings, environ, is_declared=name in declared)
        endpoints[name] = replace(endpoint, named=frozenset(named))
    return endpoints


def _merge(settings: Provider, choice: ModelChoice) -> Provider:
    stated = choice.model_dump(include={"base_url", "api_key_env"}, exclude_none=True)
    for key, value in stated.items():
        if getattr(settings, key) not in (None, value):
            raise ConfigError(
                f"provider {quote(choice.name)} is given two values of {key}; "
                "give each server a name of its own"
            )
    allowed = settings.models
    if choice.name != LOCAL and allowed is not None and choice.model not in allowed:
        raise ConfigError(
            f"the config uses {quote(choice.full_name)}; add it to providers.{choice.name}.models"
        )
    return settings.model_copy(update=stated)


def _local(settings: Provider) -> Endpoint:
    if settings.base_url or settings.transport or settings.api_key_env:
        raise ConfigError(
            "provider 'local' runs models inside Senate, so it takes no base_url, transport or "
            "api_key_env; give your server another name"
        )
    # Calls that queued inside the engine would look stalled, so they queue in the pacer.
    settings = settings.model_copy(
        update={"max_concurrency": settings.max_concurrency or _LOCAL_CONCURRENCY}
    )
    is_installed = all(map(find_spec, ("mistralrs", "huggingface_hub", "numpy")))
    fault = None if is_installed else needs_extra("a local model", "local")
    return Endpoint(LOCAL, settings, transport=LOCAL, fault=fault)


def _hosted(
    name: str, settings: Provider, environ: Mapping[str, str], *, is_declared: bool
) -> Endpoint:
    known = BUILTIN.get(name) or _describe(name, settings)
    variables = (settings.api_key_env,) if settings.api_key_env else known.keys
    key = next(filter(None, (environ.get(variable, "").strip() for variable in variables)), None)
    transport, base_url = _way_to(name, known, settings, environ, has_key=key is not None)
    needs_key = settings.api_key_env or not (
        settings.base_url
        or name not in BUILTIN
        or (known.credentials and (is_declared or any(map(environ.get, known.credentials))))
    )
    fault = None
    if key is None and needs_key:
        wanted = (*variables, *known.credentials)[0]
        fault = f"provider {name!r} has no key; set {wanted} in the server's environment"
    elif key is not None and not (key.isascii() and key.isprintable()):
        fault = f"the key of provider {name!r} has stray characters; mend {' or '.join(variables)}"
    elif transport != "litellm" and not re.match(r"https?://[^/\s]", base_url or ""):
        fault = f"provider {name!r} has no address; set {known.base_url_env} to its https:// URL"
        base_url = None

    proxy = _proxy(name, base_url, environ) if base_url else None
    if base_url and variables and urlsplit(base_url).username:
        raise ConfigError(f"provider {quote(name)}: give a key or a user in base_url, not both")
    secrets = [key, *(unquote(urlsplit(url).password or "") for url in (base_url, proxy) if url)]
    if transport == "litellm" and fault is None:
        # litellm and the clouds' SDKs read credentials that we are not told of.
        secrets += [v for k, v in environ.items() if _SECRET_VARIABLE.search(k) and len(v) >= 16]
    return Endpoint(
        name,
        settings,
        transport,
        known.family or None,
        base_url and base_url.rstrip("/"),
        key,
        proxy,
        tuple(filter(None, secrets)),
        fault=fault,
    )


def _way_to(
    name: str, known: Builtin, settings: Provider, environ: Mapping[str, str], *, has_key: bool
) -> tuple[str, str | None]:
    """The transport and the address. litellm finds an address by itself."""
    transport = "openai" if settings.transport == "responses" else settings.transport
    base_url = settings.base_url
    if (transport or known.transport) == "litellm":
        return "litellm", base_url
    if base_url is None:
        if transport not in (None, known.transport):
            raise ConfigError(
                f"providers.{name}: transport {settings.transport!r} needs a base_url"
            )
        base_url = environ.get(known.base_url_env, "").strip() or known.base_url
    if known.family != "azure" or base_url is None:
        return transport or known.transport, base_url
    # Azure's dated API, and its sign-in through Entra ID, are litellm's to speak.
    is_dated = re.search(r"/deployments/|api-version=\d", base_url)
    if transport is None and (is_dated or not has_key):
        return "litellm", settings.base_url
    address, mark, query = base_url.partition("?")
    # The operator who names the transport and a path of their own has given the whole address.
    has_own_path = transport and not re.fullmatch(r"[^/]*//[^/]*(/openai)?/*", address)
    if not (is_dated or has_own_path or address.rstrip("/").endswith("/v1")):
        address = address.rstrip("/").removesuffix("/openai") + "/openai/v1"
    return transport or known.transport, address + mark + query


def _describe(name: str, settings: Provider) -> Builtin:
    """For a provider that is not well known."""
    if settings.base_url and settings.transport != "litellm":
        return Builtin("", "openai", ())
    if name in import_now(LITELLM_PRICES).families():
        return Builtin(name, "litellm", ())
    if settings.base_url:
        return Builtin("", "litellm", ())
    if settings.transport == "litellm":
        return Builtin(name, "litellm", ())
    raise ConfigError(
        f"provider {quote(name)} is not known; give it a base_url, or {suggest(name, BUILTIN)}"
    )


def _proxy(name: str, base_url: str, environ: Mapping[str, str]) -> str | None:
    """Found once here, from the environment that the server was given."""
    try:
        url = urlsplit(base_url)
        host = f"{url.hostname}:{url.port}" if url.port else url.hostname or ""
    except ValueError:
        raise ConfigError(f"provider {quote(name)}: base_url is not a valid URL") from None

    def variable(prefix: str) -> str:
        return environ.get(f"{prefix}_proxy") or environ.get(f"{prefix}_proxy".upper(), "")

    proxy = variable(url.scheme)
    if not proxy or url.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(host, {"no": variable("no")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
