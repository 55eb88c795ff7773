"""The forms in which tasks are written. Each reads its folder into the one model."""
