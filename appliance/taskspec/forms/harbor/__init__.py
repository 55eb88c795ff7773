"""Stock Harbor."""
