"""The `ale` command: parse, call, print. Each verb imports what it calls, so `ale` starts fast."""
