#!/bin/bash
set -euo pipefail
python3 plan.py <"$ALE_HOME/site.json" >"$ALE_HOME/submission/route.json"
