#!/bin/sh
# Strict mypy on the kit, then on each task alone: tasks reuse module names such as `simulator`.
set -eu
mypy tasks/kit/ale_verify tasks/kit/robotics_grader tasks/kit/v1_driver.py
for manifest in tasks/*/*/task.toml; do
    task=${manifest%/*}
    payload=$task/environment/setup/payload
    sources=$(find "$task/environment" "$task/environment/setup" "$payload" "$task/solution" \
        "$task/tests" -mindepth 1 -maxdepth 1 \
        \( -name '*.py' -o -exec test -e {}/__init__.py \; \) -print 2>/dev/null) || true
    # shellcheck disable=SC2086
    MYPYPATH=tasks/kit:$payload mypy --cache-dir ".mypy_cache/${task##*/}" $sources
done
