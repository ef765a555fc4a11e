"""A user's own table of results, as a task."""
