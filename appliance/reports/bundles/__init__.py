"""`ale-engine-run/v1` bundles: exporting them, and checking them as a leaderboard does."""
