"""The built-in loop, with the screen, the keyboard and the mouse beside its shell."""

from appliance.errors import TaskError
from appliance.harnesses.base import Session
from appliance.harnesses.builtin.loop import Builtin
from appliance.harnesses.desktop import actions
from appliance.harnesses.tools import Action, tools_for
from appliance.records.dialogue import Tool


class ComputerUse(Builtin):
    name = "computer-use"
    advice = (
        " The machine has a desktop. Take a screenshot to see it, and another after acting:"
        " programs can be slow to respond."
    )

    def tools(self, session: Session) -> list[tuple[Tool, Action]]:
        if not session.task.has_desktop:
            raise TaskError("its image has no desktop, which computer-use needs; use builtin")
        return tools_for(session, actions.TOOLS) + super().tools(session)
