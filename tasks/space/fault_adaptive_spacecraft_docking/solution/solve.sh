#!/bin/bash
# The autopilot takes the published constants from the agent's own copy of the simulator.
set -euo pipefail
cp --recursive autopilot "$ALE_HOME/simulator" "$ALE_HOME/submission/"
echo 'exec python3 -m autopilot' >"$ALE_HOME/submission/run.sh"
