"""Running the trials of a task that trains, each apart from the others."""
