"""Tasks: one model, a loader for each form, digests, lint and scaffolding."""
