"""ALE's first form: `main.py` and `task_card.json`."""
