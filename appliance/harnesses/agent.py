"""An agent: a harness and, if that uses one, its model."""

from dataclasses import dataclass

from appliance.harnesses.base import Harness
from appliance.network.gateway.prices import Price
from appliance.network.gateway.provider import Provider
from appliance.records.runlock import AgentIdentity, Budget
from appliance.records.summary import agent_label


@dataclass(frozen=True)
class Model:
    provider: Provider
    budget: Budget
    price: Price | None = None
    effort: str | None = None
    context_tokens: int | None = None


@dataclass(frozen=True)
class Agent:
    harness: Harness
    model: Model | None = None

    @property
    def label(self) -> str:
        model = self.model
        return agent_label(
            self.harness.name, *((model.provider.model, model.effort) if model else (None, None))
        )

    @property
    def identity(self) -> AgentIdentity:
        harness, model = self.harness, self.model
        settings = {"effort": model.effort, "context_tokens": model.context_tokens} if model else {}
        return AgentIdentity(
            harness=harness.name,
            version=harness.version,
            integrity=harness.integrity,
            model=model.provider.model if model else None,
            settings={name: value for name, value in settings.items() if value},
        )
