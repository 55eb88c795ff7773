"""What models cost, and how much they can read: the shipped table, under the operator's own."""

import re
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from appliance.documents import Table, Toml
from appliance.records.dialogue import Tokens

FILE = "prices.toml"

_DATED = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class Rates(Table):
    """US dollars for a million tokens. A cache rate that is not given is that of input."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    cache_write_long: NonNegativeFloat | None = None


class LongPromptRates(Rates):
    above_tokens: PositiveInt


class Price(Rates):
    context_tokens: PositiveInt | None = None
    long_prompt: LongPromptRates | None = None

    def cost(self, tokens: Tokens) -> float:
        long = self.long_prompt
        rates = long if long and tokens.input > long.above_tokens else self
        write = rates.input if rates.cache_write is None else rates.cache_write
        parts = (
            (tokens.output, rates.output),
            (max(tokens.input - tokens.cache_read - tokens.cache_write, 0), rates.input),
            (tokens.cache_read, rates.input if rates.cache_read is None else rates.cache_read),
            (tokens.cache_write - tokens.cache_write_long, write),
            (tokens.cache_write_long, rates.cache_write_long or write),
        )
        return round(sum(number * rate for number, rate in parts) / 1e6, 10)


class Prices(Table):
    format: Literal[1] = 1
    models: dict[str, Price] = {}


def find_price(model: str, state_directory: Path) -> Price | None:
    """A dated model that is not listed has the price of its name without the date."""
    for path in (state_directory / FILE, Path(__file__).with_name(FILE)):
        listed = Toml(path).parse(Prices).models if path.exists() else {}
        by_name = {name.lower(): price for name, price in listed.items()}
        if price := by_name.get(model.lower()) or by_name.get(_DATED.sub("", model.lower())):
            return price
    return None
