"""Downloads, the cache folder, and readers of users' files."""
