"""What a model costs: the mission's own price, else the data bundled with genai-prices."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Usage
from common.models.settings import marks_cache

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Request options that choose between a model's price lists.
_PRICE_OPTIONS = ("service_tier", "speed", "inference_geo")
# Whoever prices an API proxy's model may not know that nightcrew has it write to Anthropic's cache.
_WRITE_PREMIUM = 1.25


@dataclass(frozen=True)
class Tariff:
    spec: ModelSpec
    listing: "ModelInfo | None"

    @property
    def window(self) -> int | None:
        return self.listing.context_window if self.listing else None

    @property
    def lists_cache_writes(self) -> bool:
        prices = self.listed_prices()
        return prices is not None and prices.cache_write_mtok is not None

    def listed_prices(self) -> "ModelPrice | None":
        if self.listing is None:
            return None
        options = self.spec.options
        context = {name: str(options[name]) for name in _PRICE_OPTIONS if name in options}
        prices = self.listing.get_prices(datetime.now(UTC), context)
        return None if prices.input_mtok is None and prices.output_mtok is None else prices

    def usd(self, usage: Usage) -> float:
        if own := self.spec.price:
            read = own.input if own.cache_read is None else own.cache_read
            write = own.cache_write
            if write is None:
                write = own.input * (_WRITE_PREMIUM if marks_cache(self.spec) else 1)
            fresh = usage.input * own.input + usage.output * own.output
            return (fresh + usage.cache_read * read + usage.cache_write * write) / 1e6
        if (listed := self.listed_prices()) is None:
            return 0.0
        counts = {
            "input_tokens": usage.all_input,
            "output_tokens": usage.output,
            "cache_read_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        }
        return float(listed.calc_price(counts)["total_price"])

    def dearest(self, input_tokens: int, output_tokens: int) -> Usage:
        """The costliest way in which that many tokens can be billed."""
        return max(
            Usage(input=input_tokens, output=output_tokens),
            Usage(cache_write=input_tokens, output=output_tokens),
            Usage(cache_read=input_tokens, output=output_tokens),
            key=self.usd,
        )


def find_tariff(spec: ModelSpec) -> Tariff:
    """Blocks for about half a second the first time, while the price data loads."""
    from genai_prices.data_snapshot import get_snapshot

    # Behind a base_url a name proves nothing: only an address that the library knows is priced.
    provider = None if spec.base_url else spec.provider
    try:
        _, listing = get_snapshot().find_provider_model(spec.name, None, provider, spec.base_url)
    except LookupError:
        return Tariff(spec, None)
    return Tariff(spec, listing)


def is_priced(spec: ModelSpec) -> bool:
    return spec.price is not None or find_tariff(spec).listed_prices() is not None
