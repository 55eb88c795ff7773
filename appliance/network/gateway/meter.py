"""What an episode has used of its model, and whether it may make another call."""

from dataclasses import astuple

from appliance.network.gateway.prices import Price
from appliance.records.dialogue import Reply, Tokens
from appliance.records.result import Usage
from appliance.records.runlock import Budget, Termination


class Meter:
    """Tokens are known only after a call, so a limit on them refuses the next one."""

    def __init__(self, budget: Budget, price: Price | None) -> None:
        self.calls = 0
        self.under_way = 0
        self._budget = budget
        self._price = price
        self._turns = 0
        self._tokens: Tokens | None = Tokens()
        self._cost: float | None = 0.0 if price else None

    def add(self, reply: Reply, *, is_turn: bool) -> float | None:
        """Returns the reply's cost. One that is whole, with no usage, makes the totals unknown."""
        self.calls += 1
        self._turns += is_turn and bool(reply.tool_calls)
        if not reply.tokens:
            if reply.stop:
                self._tokens = self._cost = None
            return None
        if self._tokens:
            self._tokens = Tokens(
                *map(sum, zip(astuple(self._tokens), astuple(reply.tokens), strict=True))
            )
        cost = self._price.cost(reply.tokens) if self._price else None
        if cost is not None and self._cost is not None:
            self._cost = round(self._cost + cost, 10)
        return cost

    def limit_reached(self) -> Termination | None:
        used = {
            "max_model_calls": self.calls + self.under_way,
            "max_turns": self._turns,
            "max_total_tokens": self._tokens.input + self._tokens.output if self._tokens else None,
            "max_cost_usd": self._cost,
        }
        for name, most in self._budget:
            if most is not None and ((so_far := used[name]) is None or so_far >= most):
                return Termination(name=name, configured_value=most, observed_value=so_far)
        return None

    @property
    def usage(self) -> Usage:
        tokens = self._tokens
        return Usage(
            model_calls=self.calls,
            turns=self._turns,
            input_tokens=tokens.input if tokens else None,
            output_tokens=tokens.output if tokens else None,
            cache_read_tokens=tokens.cache_read if tokens else None,
            cache_write_tokens=tokens.cache_write if tokens else None,
            cost_usd=self._cost,
        )
