"""ALE's `task.toml`."""
