"""`ale audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from appliance.cli import options
from appliance.cli.engine import with_engine
from appliance.cli.output import ExitStatus, finish, print_json, say

if TYPE_CHECKING:
    from appliance.audit.findings import Audit
    from appliance.episode.engine import Engine
    from appliance.records.events import Listener

_COLOURS = {"pass": "green", "absent": "yellow", "fail": "red"}
_SUBJECT = "With none, this host. An earlier audit's folder is verified and shown."


def audit(
    subject: Annotated[Path | None, Argument(metavar="[TASK|EPISODE]", help=_SUBJECT)] = None,
    env: options.Env = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    stand_ins: options.StandIns = False,
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """Test the isolation in real machines, and sign a report of the evidence."""
    from appliance.audit import auditing, report
    from appliance.audit.rehearsal import Rehearsal
    from appliance.policy.caps import passed_variables
    from appliance.records.checks import locate_episode
    from appliance.taskspec.load import is_task, load_task

    async def carry_out(engine: "Engine", listener: "Listener") -> "Audit":
        rehearsal = Rehearsal(engine, folder, listener)
        if not subject:
            return await auditing.audit_host(rehearsal)
        if is_task(subject):
            return await auditing.audit_task(rehearsal, load_task(subject, passed_variables(env)))
        return await auditing.audit_episode(rehearsal, locate_episode(subject, runs_dir))

    if subject and (subject / report.JSON).exists():
        folder, found = subject, report.read(subject, options.trusted_keys(None))
    else:
        folder = report.new_folder(runs_dir)
        found = with_engine(policy, allow_host, carry_out, stand_ins)
    if as_json:
        print_json({"path": folder, **found.model_dump(mode="json")})
    else:
        for outcome, line in report.lines(found):
            say(line, _COLOURS.get(outcome))
        say(f"the signed report is in {folder}")
    finish(ExitStatus.FINDINGS if found.failures else ExitStatus.OK)
