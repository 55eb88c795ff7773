#!/bin/bash
set -euo pipefail
cp locate.py "$ALE_HOME/submission/"
echo 'exec python3 locate.py' >"$ALE_HOME/submission/run.sh"
