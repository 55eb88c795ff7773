"""One episode, from provision to signature. Start reading at `phases.py`."""
