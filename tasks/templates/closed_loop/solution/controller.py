"""Proportional-derivative control, stiff enough that the slope leaves the cart within reach."""

import json
import sys

print("READY", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["type"] == "act":
        position, velocity = request["obs"]
        print(json.dumps({"action": [-3.0 * position - 1.4 * velocity]}), flush=True)
    else:
        print(json.dumps({"ok": True}), flush=True)
