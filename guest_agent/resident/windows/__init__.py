"""Windows, through its own libraries."""
