"""What a machine can reach: the model gateway and the egress proxy, both on the host."""
