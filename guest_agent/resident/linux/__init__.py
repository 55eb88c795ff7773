"""Linux, on a kernel and with an init that are not ours."""
