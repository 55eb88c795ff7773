"""The reference controller. Its state is immutable, so a repeated step needs no undoing."""
