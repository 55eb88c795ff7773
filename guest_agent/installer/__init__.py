"""What is put on the installer's disc, and so into an imported image."""
