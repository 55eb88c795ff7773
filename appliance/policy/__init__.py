"""The isolation policy: what an episode may have."""
