"""Run by Harbor's own Python: print what its loader makes of each folder that is named."""

import json
import sys

from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import (
    resolve_step_verifier_mode,
    resolve_task_verifier_mode,
    resolve_verifier_environment_definition,
)
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, VerifierConfig
from harbor.publisher.packager import Packager
from harbor.trial.network_policy import resolve_trial_network_plan


def first(*values):
    return next((value for value in values if value is not None), None)


def machine(keys):
    return {
        "docker_image": keys.docker_image,
        "cpus": keys.cpus,
        "memory_mb": keys.memory_mb,
        "storage_mb": keys.storage_mb,
        "workdir": keys.workdir,
        "build_timeout_sec": keys.build_timeout_sec,
    }


def staged(task, folders):
    chosen = [task.file_filter.select(folder) for folder in folders if folder.exists()]
    return sorted({path.as_posix() for each in chosen for path in each.relative_paths})


def turn(task, step):
    config, paths, own = task.config, task.paths, step or task.config
    mode = resolve_step_verifier_mode(config, step) if step else resolve_task_verifier_mode(config)
    defaults = AgentConfig(), EnvironmentConfig(), VerifierConfig()
    plan = resolve_trial_network_plan(config, *defaults, step, verifier_mode=mode)
    verifier = resolve_verifier_environment_definition(config, paths, step)
    tests = [paths.tests_dir, *([paths.step_tests_dir(step.name)] if step else [])]
    users = [first(getattr(own, k).user, getattr(config, k).user) for k in ("agent", "verifier")]
    artifacts = [*config.artifacts, *(step.artifacts if step else [])]
    return {
        "name": step and step.name,
        "instruction": task.step_instruction(step.name) if step else task.instruction,
        "users": [None if user is None else str(user) for user in users],
        "timeouts": [
            first(own.agent.timeout_sec, config.agent.timeout_sec),
            own.verifier.timeout_sec,
        ],
        "networks": [
            [p.network_mode.value, p.allowed_hosts] for p in (plan.agent_phase, plan.verifier_phase)
        ],
        "mode": mode.value,
        "verifier": verifier and machine(verifier.config),
        "tests": [] if verifier and verifier.bundled_tests else staged(task, tests),
        "artifacts": [getattr(each, "source", each) for each in artifacts],
    }


def describe(folder):
    try:
        task = Task(folder)
    except (OSError, ValueError):
        return None
    servers = task.config.environment.mcp_servers
    return {
        "name": task.name,
        "digest": f"sha256:{Packager.compute_content_hash(task.task_dir)[0]}",
        "machine": machine(task.config.environment),
        "servers": [[server.name, server.transport, server.url] for server in servers],
        "steps": [turn(task, step) for step in task.config.steps or [None]],
    }


json.dump(list(map(describe, sys.argv[1:])), sys.stdout)
