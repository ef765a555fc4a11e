"""The LearnToSearch environments, in which an episode is a whole search."""
