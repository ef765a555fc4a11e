"""Digests of the code and values of the user's that a result depends on."""
