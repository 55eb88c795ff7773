"""What an audit found."""

from datetime import datetime
from typing import Literal, Self

from appliance.documents import Record
from appliance.records import runlock

Outcome = Literal["pass", "fail", "absent"]
"""`absent` is for a defence that only some hosts have."""

_LONGEST_EVIDENCE = 2000


class Check(Record):
    name: str
    side: Literal["host", "agent", "root agent", "task", "record"]
    claim: str
    outcome: Outcome
    evidence: str


class Claim(Record):
    name: str
    claim: str

    @classmethod
    def that(cls, name: str, claim: str) -> Self:
        return cls(name=name, claim=claim)

    def judged(self, side: str, holds: bool | None, evidence: object) -> Check:
        outcome = {True: "pass", False: "fail", None: "absent"}[holds]
        text = str(evidence).strip()[-_LONGEST_EVIDENCE:]
        found = {"side": side, "outcome": outcome, "evidence": text}
        return Check.model_validate({"name": self.name, "claim": self.claim, **found})


class Audit(Record):
    format: Literal[1] = 1
    id: str
    subject: str
    made_at: datetime
    framework: runlock.Framework
    policy: runlock.AppliedPolicy
    checks: list[Check]

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.outcome == "fail"]

    @property
    def verdict(self) -> str:
        passed = sum(check.outcome == "pass" for check in self.checks)
        absent = len(self.checks) - passed - len(self.failures)
        counts = f"{passed} passed, {len(self.failures)} failed"
        counts += f", {absent} not on this host" if absent else ""
        return f"{self.subject}, under the policy {self.policy.name}: {counts}"
