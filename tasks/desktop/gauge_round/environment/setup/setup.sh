#!/bin/bash
set -eu
python3 draw.py
read -r _ < <(cd / && exec runuser -u panel -- env -u XCOMPOSEFILE setsid python3 /opt/panel.py)
