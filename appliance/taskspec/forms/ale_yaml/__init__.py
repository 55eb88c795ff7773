"""ALE's `task.yaml`, of the type core/v1."""
