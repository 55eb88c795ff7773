#!/bin/bash
exec python3 "$ALE_STAGE_DIR/sit.py"
