"""The tabs of an episode."""
