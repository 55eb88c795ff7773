#!/bin/sh
# Strict mypy on the kit, then on each task alone: tasks reuse module names such as `simulator`.
set -eu
mypy tasks/kit/ale_verify tasks/kit/robotics_grader tasks/kit/v1_driver.py
shared=tasks/humanoid/shared
for mode in limited unlimited; do
    MYPYPATH=tasks/kit:tasks/kit/robot_client:$shared mypy --cache-dir .mypy_cache/humanoid \
        $shared/hb_scoring $shared/rcb_hb $shared/verify.py $shared/limited/serve.py \
        tasks/humanoid/sit_simple_$mode/solution/sit.py
done
for manifest in tasks/*/*/task.toml; do
    task=${manifest%/*}
    [ "${task%/*}" != tasks/humanoid ] || continue
    payload=$task/environment/setup/payload
    sources=$(find "$task/environment" "$task/environment/setup" "$payload" "$task/solution" \
        "$task/tests" -mindepth 1 -maxdepth 1 \
        \( -name '*.py' -o -exec test -e {}/__init__.py \; \) -print 2>/dev/null) || true
    # shellcheck disable=SC2086
    MYPYPATH=tasks/kit:$payload mypy --cache-dir ".mypy_cache/${task##*/}" $sources
done
