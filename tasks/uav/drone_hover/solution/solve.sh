#!/bin/bash
set -euo pipefail
cp controller.py "$ALE_HOME/submission/"
echo 'exec python3 controller.py' >"$ALE_HOME/submission/run.sh"
