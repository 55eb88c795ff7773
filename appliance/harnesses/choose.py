"""From what the operator asked for to an agent. Whatever can be refused at once is."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from appliance.errors import AleError
from appliance.harnesses.agent import Agent, Model
from appliance.harnesses.base import Harness
from appliance.harnesses.finding import find_harness
from appliance.network.gateway import prices
from appliance.network.gateway.provider import choose_provider
from appliance.records.runlock import Budget


@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    dialect: str | None = None
    effort: str | None = None
    context_tokens: int | None = None
    budget: Budget = field(default_factory=Budget)


def choose_agent(agent: str, choice: ModelChoice, state_directory: Path) -> Agent:
    harness = find_harness(agent)
    if harness.dialects:
        return Agent(harness, _model(harness, choice, state_directory))
    if choice != ModelChoice():
        raise AleError(f"{harness.name} uses no model, so it takes none of the model's options")
    return Agent(harness)


def _model(harness: Harness, choice: ModelChoice, state_directory: Path) -> Model:
    if not (name := (choice.model or "").strip()):
        raise AleError(f"{harness.name} needs a model; name one with --model")
    effort = choice.effort and choice.effort.strip().lower()
    if effort and harness.efforts and effort not in harness.efforts:
        raise AleError(f"--effort {effort}: {harness.name} knows {', '.join(harness.efforts)}")
    dialect = choice.dialect and choice.dialect.lower()
    provider = choose_provider(name, harness.dialects, choice.base_url, choice.api_key_env, dialect)
    price = prices.find_price(name, state_directory)
    if (most := choice.budget.max_cost_usd) is not None and not 0 < most < math.inf:
        raise AleError(f"a cost limit is a number of US dollars above 0, not {most}")
    if most and not price:
        raise AleError(
            f"the price of {name} is unknown, so a cost limit cannot be kept; "
            f"add it to {state_directory / prices.FILE}"
        )
    context_tokens = choice.context_tokens or (price.context_tokens if price else None)
    return Model(provider, choice.budget, price, effort, context_tokens)
