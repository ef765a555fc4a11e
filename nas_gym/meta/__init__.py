"""LearnToSearch-v0, in which an episode is a whole search on one of several data sets."""
