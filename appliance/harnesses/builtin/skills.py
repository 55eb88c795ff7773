"""Tell the model which skills the task's image holds. It reads one when it needs it."""

import re
from shlex import quote

from appliance.errors import TaskError
from appliance.harnesses.base import Session

_LIST = """cd -- {folder} || exit; shopt -s nullglob nocaseglob
for file in */[S]KILL.md; do printf '\\0%s\\0' "$PWD/$file"; head -c 2000 -- "$file"; done"""
_FRONT_MATTER = re.compile(r"\ufeff?\s*---\s*\n(.*?)\n---", re.DOTALL)


async def describe_skills(session: Session) -> str:
    if not (folder := session.task.skills_dir):
        return ""
    listing = await session.shell(_LIST.format(folder=quote(folder)), most_bytes=1 << 20)
    if listing.code:
        raise TaskError(f"environment.skills_dir cannot be read: {listing.text.strip()}")
    _, *fields = listing.text.split("\0")
    lines = [
        f"- {path}: {_about(start)}" for path, start in zip(fields[::2], fields[1::2], strict=False)
    ]
    return "\n\nSkills. When one fits, read its file first:\n" + "\n".join(lines) if lines else ""


def _about(start: str) -> str:
    front = _FRONT_MATTER.match(start)
    return " ".join((front[1] if front else start[:200]).split())
