"""Spaces of PyTorch networks: the user's own, and the papers' cells. `nas_gym.nn` is their door.

The modules `building`, `darts_cell`, `kinds`, `packing` and `task` need no PyTorch, since reports
or agents use them.
"""
