"""What the command line calls: runs of episodes, validation, regrading and upkeep."""
