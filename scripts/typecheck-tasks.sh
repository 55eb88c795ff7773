#!/bin/sh
# Strict mypy on the kit, then on each task alone: tasks reuse module names such as `simulator`.
set -eu
mypy tasks/kit/ale_verify tasks/kit/robotics_grader
for manifest in tasks/*/*/task.toml; do
    task=${manifest%/*}
    payload=$task/environment/setup/payload
    sources=$(find "$payload" "$task/solution" "$task/tests" -mindepth 1 -maxdepth 1 \
        \( -name '*.py' -o -exec test -e {}/__init__.py \; \) -print)
    # shellcheck disable=SC2086
    MYPYPATH=tasks/kit:$payload mypy --cache-dir ".mypy_cache/${task##*/}" $sources
done
