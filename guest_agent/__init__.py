"""What runs inside a guest. Standard library only; it imports nothing of the host."""
