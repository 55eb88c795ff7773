"""Speed, as ratios to a baseline measured in the same run. `./just bench` runs this."""

import argparse
import os
import sys

from appliance.host.state import State
from tests.bench import (
    control,
    desktop,
    egress,
    gateway,
    harbor,
    harnesses,
    humanoid,
    machines,
    table,
)
from tests.rig import scratch_state

SECTIONS = {
    module.__name__.rpartition(".")[2]: module
    for module in (machines, harnesses, gateway, egress, control, harbor, desktop, humanoid)
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of: {', '.join(SECTIONS)}")
parser.add_argument("--boots", type=int, default=3, help="cold boots of the baseline")
parser.add_argument("--runs", type=int, default=7, help="runs of the trivial task")
parser.add_argument("--episodes", type=int, nargs="+", default=[10_000, 100_000], help="stored")
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"there is no section {unknown.pop()}")

print("Measuring; this takes many minutes, and wants an idle host.", file=sys.stderr)
print(f"{os.cpu_count()} cores. Medians; caches warm.\n\n{table.HEAD}")
for name in options.sections or SECTIONS:
    SECTIONS[name].measure(State(scratch_state()), options)
