#!/bin/bash
# Give the agent the task's payload.
set -euo pipefail
shopt -s dotglob
cd payload
cp --recursive --no-dereference . "$ALE_HOME"
entries=(*)
cd "$ALE_HOME"
chown --recursive --no-dereference -- "$ALE_AGENT_USER:" "${entries[@]}"
