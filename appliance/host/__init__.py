"""The host: its accounts, its state directory and the programs that run on it."""
