#!/bin/sh
# Install whatever is missing, then hand over to the Justfile.
set -eu
cd "$(dirname "$0")"
sh scripts/install.sh
exec .venv/bin/just "$@"
