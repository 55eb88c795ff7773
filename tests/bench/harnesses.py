"""From a fresh machine until a harness's program answers, beside installing it there with npm."""

import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from appliance.imaging import recipes
from appliance.imaging.library import Library
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree
from guest_agent.wire import BUNDLE
from tests.bench.table import ratio_row
from tests.rig import Rig, quietly, shell

PROGRAMS = {
    "claude-code": ("@anthropic-ai/claude-code", "claude", "claude"),
    "codex-cli": ("@openai/codex", "codex", "bin/codex"),
    "grok-build": ("@xai-official/grok", "grok", "grok"),
    "openclaw-cli": (
        "openclaw",
        "openclaw",
        f"bin/node {BUNDLE}/node_modules/openclaw/openclaw.mjs",
    ),
}
# The baseline is given Node.js, and finds every package in npm's cache: it downloads nothing.
BASELINE = """\
FROM ale-bundler
RUN for npm in npm "npx --yes npm@11"; do \\
    $npm install --global --ignore-scripts --force --prefix /tmp/once {packages}; \\
    rm -r /tmp/once; done
"""
INSTALL = "npm install --global --offline --no-audit --no-fund --prefix /opt/npm"


async def _until_it_answers(rig, script, version, **images):
    async with rig.machine(memory_mb=4096, **images) as machine:
        started = time.monotonic()
        await machine.mount_bundle()
        _, output = await shell(machine, f"{script} --version", timeout=3600)
        assert version in output.splitlines()[-1], output
        return time.monotonic() - started


async def _measure(state):
    library, versions = Library(state), {name: recipes.bundled_version(name) for name in PROGRAMS}
    packages = {name: f"{PROGRAMS[name][0]}@{version}" for name, version in versions.items()}
    with TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(
            BASELINE.format(packages=" ".join(packages.values()))
        )
        cached = library.for_task("bench/npm", ImageSource(Tree.scan(Path(context))), quietly)
        async with Rig.open(state) as rig, cached as image:
            for name, (_, installed, bundled) in PROGRAMS.items():
                async with library.recipe(name, quietly) as bundle:
                    run, version = f"{BUNDLE}/{bundled}", versions[name]
                    ours = [
                        await _until_it_answers(rig, run, version, bundle=bundle) for _ in range(3)
                    ]
                    node = f"PATH={BUNDLE}/bin:$PATH; " * (name == "openclaw-cli")
                    install = f"{node}{INSTALL} {packages[name]} && /opt/npm/bin/{installed}"
                    theirs = await _until_it_answers(
                        rig, install, version, image=image, bundle=bundle
                    )
                ratio_row(f"`{name}` ready", median(ours), theirs, 10)


def measure(state, options):
    asyncio.run(_measure(state))
