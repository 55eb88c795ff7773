"""The controller's side of the protocol."""

import json
import sys

from .pilot import Pilot


def serve(fresh: Pilot) -> None:
    before = after = fresh
    last_t = None
    print("READY", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request["type"] == "act":
            if request["t"] != last_t:
                before, last_t = after, request["t"]
            after = before.step(request["obs"])
            print(json.dumps({"action": after.duties}), flush=True)
        else:
            after, last_t = fresh, None
            print(json.dumps({"ok": True}), flush=True)
