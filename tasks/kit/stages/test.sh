#!/bin/bash
# -E and -s keep the grader from importing anything that the agent could have written.
exec "${ALE_VERIFY_PYTHON:-python3}" -B -E -s verify.py
