"""Where the recipes, policies and tasks that come with the appliance are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_IN_WHEEL = _PACKAGE / "_shipped"

ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent
IMAGES = ROOT / "images"
POLICIES = ROOT / "policies"
TASKS = ROOT / "tasks"
TASK_TEMPLATES = TASKS / "templates"
TASK_SETS = TASKS / "sets"
ALE_VERIFY = TASKS / "kit" / "ale_verify"
V1_DRIVER = TASKS / "kit" / "v1_driver.py"
GUEST_AGENT = _PACKAGE.parent / "guest_agent"
