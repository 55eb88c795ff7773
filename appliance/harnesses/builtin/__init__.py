"""The appliance's own harness. It runs on the host, so it needs nothing in the image but bash."""
