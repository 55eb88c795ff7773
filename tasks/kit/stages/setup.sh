#!/bin/bash
# Give the agent the task's payload.
set -euo pipefail
chown -R "$ALE_AGENT_USER:" payload
find payload -mindepth 1 -maxdepth 1 -exec cp --archive --target-directory="$ALE_HOME" {} +
