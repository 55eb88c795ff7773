"""`ale audit`: evidence for the guarantees in `docs/security.md`."""
