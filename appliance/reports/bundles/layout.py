"""What a bundle holds, and its limits. Its records are those of upstream's retired leaderboard."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from appliance import limits
from appliance.documents import Record

SCHEMA = "ale-engine-run/v1"
SUFFIX = ".ale-engine-run.tar.zst"
MANIFEST = "run_manifest.json"
REQUIRED = ("lock.json", "result.json", "verification.json")
OPTIONAL = ("trajectory.json", "trace.execution.jsonl", "artifacts/snapshot.json")
SMOKE_HARNESSES = ("nop", "oracle", "script", "scripted")

MEMBER_BYTES = 32 * limits.MIB
PACKED_BYTES = 512 * limits.MIB
UNPACKED_BYTES = 4 * limits.GIB
MOST_EPISODES = 10_000

EPISODE_ID = r"(?!\.\.?(?:/|$))[A-Za-z0-9_.-]{1,200}"
MEMBER = re.compile(f"episodes/({EPISODE_ID})/({'|'.join(map(re.escape, REQUIRED + OPTIONAL))})")

Text = Annotated[str, Field(min_length=1, max_length=500)]
Numbers = Annotated[dict[Text, float], Field(max_length=1000)]


class Part(Record):
    """Whatever else a bundle says is ignored."""

    model_config = ConfigDict(allow_inf_nan=False)


class Challenge(Part):
    model_config = ConfigDict(extra="allow")

    submission_id: Text
    challenge_token: Text
    nonce: Text
    expires_at: datetime | None = None


class Agent(Part):
    harness: Text
    model: Text | None
    version: Text
    family: Text


class Entry(Part):
    episode_id: Text
    task_name: Text
    variant: Text
    status: Text
    spec_hash: Text | None = None
    content_digest: Text | None = None
    rewards: Numbers | None = None
    metrics: Numbers = {}
    members: dict[Text, Text]


class Manifest(Part):
    manifest_version: Literal["ale-engine-run/v1"]
    submission_id: Text
    submission_origin: Literal["smoke", "challenge_issued", "self_hosted_offline"]
    challenge: Challenge | None
    agent: Agent
    episodes: Annotated[list[Entry], Field(min_length=1, max_length=MOST_EPISODES)]
