"""A harness of a lab's own: the model writes one script, and sees its output only if it fails."""

from appliance.harnesses.base import Harness, Session


class OneShot(Harness):
    name = "one-shot"
    version = "1"

    async def act(self, session: Session) -> None:
        conversation = session.converse("Reply with a bash script, and nothing else.")
        conversation.say(session.task.instruction)
        for _ in range(3):
            output = await session.shell((await conversation.reply()).text)
            if output.code == 0:
                return
            conversation.say(f"That failed:\n{output.text}")
