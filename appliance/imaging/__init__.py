"""Images: built from a Dockerfile by buildah, stored read-only and by content."""
