"""The leaderboard: its benchmarks, the stored results of the baselines, and its tables."""
