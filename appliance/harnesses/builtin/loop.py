"""Ask the model, run the tools that it calls, and repeat until it calls none."""

from contextlib import AsyncExitStack

from appliance.harnesses.base import Harness, Session
from appliance.harnesses.builtin.context import Context
from appliance.harnesses.builtin.skills import describe_skills
from appliance.harnesses.builtin.tools import TOOLS
from appliance.harnesses.tools import Action, Toolbox, tools_for
from appliance.records.dialogue import Tool

_SYSTEM = """\
You are doing a task on a {system} machine, as the account {user}, in {workdir}. Its shell is \
{shell}. Nobody will answer questions. Use the tools until the task is done, and check your work. \
A reply that calls no tool ends your turn for good."""
_GO_ON = "Your reply was cut off, or its tool call was malformed. Go on, in smaller steps."
_MOST_CUT_OFF_IN_A_ROW = 3


class Builtin(Harness):
    name = "builtin"
    advice = ""

    def tools(self, session: Session) -> list[tuple[Tool, Action]]:
        return tools_for(session, TOOLS)

    async def act(self, session: Session) -> None:
        async with AsyncExitStack() as stack:
            tools = Toolbox(self.tools(session))
            for server in session.task.mcp_servers:
                from appliance.harnesses.builtin.mcp_tools import (
                    tools_of,
                )  # the SDK is slow to load

                tools.add(await stack.enter_async_context(tools_of(session, server)))
            system, account = session.machine.system, session.account
            place = {"user": account.user, "workdir": system.native(account.workdir)}
            told = _SYSTEM.format(system=system.title, shell=system.shell_name, **place)
            told += self.advice + await describe_skills(session)
            await _work(Context(session, told, tools.offered), tools)


async def _work(context: Context, tools: Toolbox) -> None:
    cut_off = 0
    while True:
        reply = await context.reply()
        if reply.tool_calls:
            cut_off = 0
            context.answer([await tools.call(call) for call in reply.tool_calls])
        elif reply.stop == "length" and (cut_off := cut_off + 1) < _MOST_CUT_OFF_IN_A_ROW:
            context.say(_GO_ON)
        else:
            return
