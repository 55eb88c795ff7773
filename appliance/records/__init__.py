"""What an episode leaves behind: its events, result, RunLock and signature."""
