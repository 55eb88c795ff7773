"""Check a finished episode's record against the policy that it names."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import parse

from appliance import digests, limits
from appliance.audit.findings import Check, Claim
from appliance.episode import artifacts
from appliance.policy.model import Rules
from appliance.records import events
from appliance.records.checks import check_episode
from appliance.records.keys import PublicKey
from appliance.records.stored import Stored
from appliance.taskspec.hosts import HostList, parse_host

_DEVICES = {"interface": "card", "hostdev": "gpu", "tpm": "tpm"}
_DEVICES |= {tag: tag for tag in ("filesystem", "redirdev", "shmem", "vsock")}
"""By their tags, those that a policy must list. It cannot list the last four."""
_ENTERING = ("shell", "control")
_CUT_NOTICE_BYTES = limits.KIB


def examine(episode: Stored, trusted: Sequence[PublicKey]) -> Iterator[Check]:
    """Nothing is read from a record whose signature fails."""
    signed = check_episode(episode.folder, trusted)
    problems = [f"{problem.file}: {problem.what}" for problem in signed.problems]
    evidence = f"{signed.files} files, signed by {signed.key_id}"
    yield _check("signature", "it is as a trusted key signed it", problems, evidence)
    if not problems:
        rules = Rules.model_validate(episode.lock.policy.rules)
        for part in (_conditions, _machines, _networks, _amounts):
            yield from part(episode, rules)


def _check(name: str, claim: str, problems: Sequence[str], evidence: object) -> Check:
    return Claim.that(name, claim).judged("record", not problems, "; ".join(problems) or evidence)


def _conditions(episode: Stored, rules: Rules) -> Iterator[Check]:
    lock, account = episode.lock, episode.lock.sandbox
    differs = digests.of_value(lock.policy.rules) != lock.policy.digest
    claim = "its rules are those of the policy's digest"
    yield _check("policy", claim, ["they are not"] * differs, lock.policy.digest)
    is_root = bool(account and (account.sudo or not account.uid))
    unearned = ["it was root"] * (is_root and lock.task.form not in rules.agent.root)
    evidence = f"uid {account.uid}" if account else "no agent ran"
    yield _check("privilege", "the agent was root only if agent.root allows", unearned, evidence)
    mode = lock.verification.mode
    others = [mode] * (mode not in rules.verification.modes)
    yield _check("verification", "it was graded in one of verification.modes", others, mode)
    yield _check("guarantees", "no guarantee was waived", lock.waived, "none")
    tampered = [flag.message for flag in episode.result.flags if flag.code == "tampered"]
    yield _check("tampering", "the grader ran nothing that was planted", tampered, "no flag")
    visits = [f"{each.by} at {each.at}" for each in lock.interventions if each.action in _ENTERING]
    yield _check("interventions", "no operator entered its machine", visits, "none")


def _machines(episode: Stored, rules: Rules) -> Iterator[Check]:
    machines = episode.lock.machines
    over = [
        f"{machine.role} had {has} {key}"
        for machine in machines
        for key, asked in machine.resources.requested
        if (has := asked or getattr(machine.resources.effective, key))
        > getattr(rules.machine, f"max_{key}")
    ]
    roles = ", ".join(machine.role for machine in machines) or "no machine"
    yield _check("sizes", "no machine was larger than the policy allows", over, roles)
    extra = [
        f"{file.stem} had a {device.tag}"
        for file in episode.files("machines")
        if file.suffix == ".xml"
        for device in parse(file).iterfind("devices/*")
        if device.tag in _DEVICES and _DEVICES[device.tag] not in rules.machine.devices
    ]
    if "display" not in rules.machine.devices:
        extra += [f"{machine.role} had a display" for machine in machines if machine.display]
    yield _check("devices", "no machine had a device that it does not allow", extra, roles)


def _networks(episode: Stored, rules: Rules) -> Iterator[Check]:
    had, own = episode.lock.networks, rules.network
    allowed = {"agent": own.agent_modes, "verify": own.verify_modes}
    wider = [
        f"{p} had {had[p].mode}" for p in allowed if p in had and had[p].mode not in allowed[p]
    ]
    wider += ["setup had one"] * ("setup" in had and own.setup == "no-network" != had["setup"].mode)
    modes = ", ".join(f"{phase} {network.mode}" for phase, network in had.items())
    yield _check("networks", "no phase had more network than it allows", wider, modes or "none")

    granted = [*own.lab_hosts, *(forward.to for forward in own.forwards)]
    made = [line for line in episode.trace(events.NETWORK) if line.get("decision") == "allowed"]
    # What the agent left running keeps its network beside the grader, and trials have every phase.
    rules_then = {"agent": [had["agent"]] if "agent" in had else []}
    strays = [
        f"{line['host']}:{line['port']} in {line['phase']}"
        for line in made
        if not any(
            rule.mode == "public"
            or HostList([*granted, *rule.allowed_hosts]).covers(
                parse_host(line["host"]), line["port"]
            )
            for rule in rules_then.get(line["phase"], had.values())
        )
    ]
    claim = "every connection was one that its phase allows"
    yield _check("connections", claim, strays, f"{len(made)} were made")


def _amounts(episode: Stored, rules: Rules) -> Iterator[Check]:
    kept = sum(file.stat().st_size for file in episode.files(artifacts.FOLDER))
    most = (rules.output.artifacts_mb * limits.MIB + limits.LISTING_BYTES) * max(
        len(episode.lock.steps), 1
    )
    over = [f"{kept} bytes of artifacts"] * (kept > most)
    over += [
        str(log.relative_to(episode.folder))
        for log in episode.files("logs")
        if log.suffix in (".stdout", ".stderr")
        and log.parent.name != "verifier"
        and log.stat().st_size > rules.output.log_mb * limits.MIB + _CUT_NOTICE_BYTES
    ]
    yield _check("output", "logs and artifacts are within its limits", over, f"{kept} bytes kept")
    factor, given = episode.lock.host.time_factor if episode.lock.host else 1, episode.lock.timeouts
    time = rules.time
    longest = {"setup": time.setup_sec, "agent": time.max_agent_sec, "verify": time.max_verify_sec}
    late = [f"{p} had {given[p]:g} s" for p in longest if given.get(p, 0) > longest[p] * factor]
    deadlines = ", ".join(f"{phase} {seconds:g} s" for phase, seconds in given.items())
    yield _check("deadlines", "no deadline was later than it allows", late, deadlines or "none")
