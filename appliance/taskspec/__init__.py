"""Tasks: one model, the loader of the ALE form, digests, lint and scaffolding."""
