"""The model gateway. It holds the key, and the agent holds a token. Start at `gateway.py`."""
