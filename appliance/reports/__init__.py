"""What is handed to others: reports, bundles, and a lab's own leaderboard."""
