"""Signed records of episodes that never ran, for tests of what reads them and for benchmarks."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from appliance import digests
from appliance.documents import to_json
from appliance.episode import provenance
from appliance.policy.model import load_policy
from appliance.records import envelope, runlock
from appliance.records.envelope import Predicate, Statement, Subject
from appliance.records.keys import Keyring
from appliance.records.result import Failure, PhaseSpan, Result, Usage

START = datetime(2027, 1, 1, tzinfo=UTC)
DIGEST = digests.of_bytes(b"")
HOST = {"why_not_kvm": None, "time_factor": 1, "qemu": "9", "libvirt": "11"}
HOST |= {"kernel": DIGEST, "initramfs": DIGEST}
IMAGE = dict.fromkeys(
    ("name", "image_source_identity", "input_identity", "prepared_identity"), DIGEST
)
SIZE = {"cpus": 1, "memory_mb": 1024, "storage_mb": 1024}
PHASES = ("provision", "setup", "agent", "evidence", "verify", "result")


def identity(task, version="1", **labels):
    """Of a task that does not exist."""
    digest = digests.of_value([task, version])
    return runlock.TaskIdentity(
        name=task,
        spec_hash=digest,
        content_digest=digest,
        assets_digest=None,
        environment_digest=DIGEST,
        labels={label: [name] for label, name in labels.items()},
        source=runlock.Source(path="/secret/place"),
    )


class Records:
    def __init__(self, runs_dir, state_dir):
        self.runs_dir = runs_dir
        self._key = Keyring(state_dir / "keys").signing_key()
        self._numbers = itertools.count(1)
        self._policy = provenance.of_policy(load_policy())

    def add(
        self,
        task="lab/a",
        reward=1.0,
        *,
        run="run",
        model="model-1",
        status="completed",
        metrics=None,
        cost=0.5,
        flags=(),
        accelerator="kvm",
        stand_ins=(),
        said="I did it.",
        files=None,
        **lock,
    ):
        number = next(self._numbers)
        task = identity(task) if isinstance(task, str) else task
        name, at = (
            f"{task.name.lower().replace('/', '.')}-{number:08x}",
            START + timedelta(minutes=number),
        )
        image = IMAGE | {"base_materials": {}, "stand_ins": list(stand_ins)}
        machine = {"start": "fork", "cold_boot_reason": None, "template": None, "kernel": DIGEST}
        machine |= {
            "definition": DIGEST,
            "image": image,
            "resources": {"requested": SIZE, "effective": SIZE},
        }
        locked = runlock.RunLock(
            **{
                "run_id": run,
                "episode_id": name,
                "task": task,
                "agent": runlock.AgentIdentity(harness="builtin", version="1", model=model),
                "framework": provenance.of_framework(),
                "ale_verify": {"content_hash": DIGEST},
                "policy": self._policy,
                "verification": {"mode": "separate"},
                "host": HOST | {"accelerator": accelerator},
                "image": image,
                "machines": [machine | {"role": role} for role in ("solver", "verifier")],
            }
            | lock
        )
        spans = {"outcome": "succeeded", "started_at": at, "finished_at": at, "duration_ms": 60_000}
        tokens = {
            "input_tokens": 900,
            "output_tokens": 100,
            "cache_read_tokens": 0,
            "cache_write_tokens": 0,
        }
        failure = Failure(status=status, error_type="Failed", message=said, phase="agent")
        result = Result(
            episode_id=name,
            status=status,
            rewards=None if reward is None else {"reward": reward},
            metrics=metrics or {},
            usage=Usage(model_calls=1, turns=1, cost_usd=cost, **tokens),
            failure=None if status == "completed" else failure,
            flags=[{"code": code, "message": said} for code in flags],
            started_at=at,
            finished_at=at + timedelta(seconds=30),
            phases=[PhaseSpan(phase=phase, **spans) for phase in PHASES],
            sandboxes=[],
        )
        steps = [{"step_id": 1, "source": "user", "message": "The instruction."}]
        steps.append({"step_id": 2, "source": "agent", "message": said})
        contents = {
            "lock.json": to_json(locked),
            "result.json": to_json(result),
            "reward.json": to_json(result.rewards),
            "verification.json": to_json({"reward": reward, "diagnostic": said}),
            "trajectory.json": to_json({"steps": steps}),
            "trace.execution.jsonl": f"{json.dumps({'kind': 'step', 'step': steps[1]})}\n".encode(),
            **dict.fromkeys(("logs/agent.stdout", "logs/verifier.stdout"), said.encode()),
            **dict.fromkeys(("machines/solver.xml", "machines/verifier.xml"), b"<domain/>" * 300),
            "artifacts/snapshot.json": b"{}",
        }
        return self._write(self.runs_dir / run / name, contents | (files or {}))

    def _write(self, folder, contents):
        """As the engine signs, less its waiting for the disk."""
        subjects = []
        for name, data in sorted(contents.items()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            subjects.append(
                Subject(name=name, digest={"sha256": digests.hex_of(digests.of_bytes(data))})
            )
        predicate = Predicate(
            episode_id=folder.name, lock_digest=digests.of_bytes(contents["lock.json"])
        )
        signed = envelope.signed(Statement(subject=subjects, predicate=predicate), self._key)
        (folder / envelope.FILE).write_bytes(to_json(signed))
        return folder
