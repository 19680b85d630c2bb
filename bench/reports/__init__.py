"""Records and scores as tables, leaderboards and pictures."""
