"""Prices one model's calls: finds its listing, and reserves and bills at the right tariff."""

import functools
import time
from datetime import UTC, datetime, timedelta

from senate import v1 as pb
from senate.lazy import imported
from senate.models.prices.tariff import FREE, Listing, Tariff
from senate.models.profiles import Profile
from senate.models.providers import LITELLM_PRICES, LOCAL, Endpoint
from senate.models.seam import Billing

_GENAI_PRICES = "senate.models.prices.genai"
# Providers' names for the tiers. Any other is billed as the default one.
_TIERS = {
    "flex": "flex",
    "on_demand_flex": "flex",
    "priority": "priority",
    "fast": "priority",
    "on_demand_priority": "priority",
    "ultrafast": "ultrafast",
}


class Pricing:
    """Making one raises `NotImportedError` until the price list that it needs is loaded."""

    def __init__(self, endpoint: Endpoint, model: str, profile: Profile) -> None:
        self._family, self._profile = endpoint.family, profile
        price = endpoint.settings.prices.get(model)
        # litellm takes seconds to load, which is seldom worth it for a name that only a gateway or
        # a deployment may know.
        is_worth_it = endpoint.transport == "litellm" or endpoint.is_at_home
        listed = _find(endpoint, model, with_litellm=price is None and is_worth_it)
        self._find_anywhere = functools.cache(lambda: _find(endpoint, model, with_litellm=True))
        self._listing = Listing.from_price(price) if price else listed
        self._is_configured = price is not None
        self.context_tokens = endpoint.settings.context_tokens or (
            listed.context_tokens if listed else None
        )
        # Prices change on the minute at most, so the tariffs of this minute are kept.
        self._minute = 0
        self._tariffs: dict[str, Tariff] = {}
        self._reachable: dict[str, list[Tariff]] = {}

    def has_price(self) -> bool:
        """For a call under a limit, which is worth any list. May raise `NotImportedError`."""
        if self._listing is None and (listed := self._find_anywhere()):
            self._listing = listed
            self.context_tokens = self.context_tokens or listed.context_tokens
        return self._listing is not None

    def add_most(self, usage: pb.Usage, asked_tier: str) -> pb.Usage:
        """Sets the highest cost of a call that stays within these tokens."""
        if listing := self._listing:
            now = self._now()
            if asked_tier not in self._reachable:
                self._reachable[asked_tier] = self._reachable_tariffs(listing, asked_tier, now)
            usage.cost_usd = max(tariff.most(usage) for tariff in self._reachable[asked_tier])
        return usage

    def add_cost(self, usage: pb.Usage, asked_tier: str, billing: Billing | None) -> pb.Usage:
        """Sets the cost of a try, unless nothing tells it."""
        if billing and billing.cost is not None and not (self._is_configured or usage.estimated):
            usage.cost_usd = billing.cost
            return usage
        # Without the provider's word for it, a call is not taken to have been served at flex.
        tier = "priority" if asked_tier == "priority" else "default"
        if billing and billing.tier and (self._profile.tiers or asked_tier):
            tier = _TIERS.get(billing.tier.lower(), "default")
        if listing := self._listing:
            now = self._now()
            if tier not in self._tariffs:
                self._tariffs[tier] = self._tariff(listing, tier, _as_time(now))
            usage.cost_usd = self._tariffs[tier].cost(usage)
        elif billing and billing.model and self._family:
            # An alias, or a deployment with a name of its own, says in its reply what it is.
            listing = imported(_GENAI_PRICES).look_up(self._family, billing.model)
            if listing is not None:
                usage.cost_usd = self._tariff(listing, tier, datetime.now(UTC)).cost(usage)
        return usage

    def _now(self) -> int:
        if (minute := int(time.time() // 60)) != self._minute:
            self._minute, self._tariffs, self._reachable = minute, {}, {}
        return minute

    def _reachable_tariffs(self, listing: Listing, asked_tier: str, minute: int) -> list[Tariff]:
        tiers = {"default", asked_tier or "default"}
        if not asked_tier and self._profile.account_chooses_tier:
            tiers.update(_TIERS.values())
        # A call may wait in a queue, or run, into the hours in which the price is higher.
        times = [_as_time(minute) + timedelta(hours=hours) for hours in range(3)]
        tariffs: list[Tariff] = []
        for tariff in (self._tariff(listing, tier, when) for tier in tiers for when in times):
            if tariff not in tariffs:
                tariffs.append(tariff)
        return tariffs

    def _tariff(self, listing: Listing, tier: str, when: datetime) -> Tariff:
        if tariff := listing.tariff(tier, when):
            return tariff
        standard = listing.tariff("default", when)
        assert standard is not None
        return standard.times(self._profile.tiers.get(tier, 1))


def _as_time(minute: int) -> datetime:
    return datetime.fromtimestamp(minute * 60, UTC)


def _find(endpoint: Endpoint, model: str, *, with_litellm: bool) -> Listing | None:
    if endpoint.name == LOCAL:
        return FREE
    # A server under a name of the operator's own may charge anything for a well-known model.
    if endpoint.family is None:
        return None
    model = endpoint.base_model(model)
    listing: Listing | None = imported(_GENAI_PRICES).look_up(endpoint.family, model)
    if with_litellm:
        listing = listing or imported(LITELLM_PRICES).look_up(endpoint.family, model)
    return listing
