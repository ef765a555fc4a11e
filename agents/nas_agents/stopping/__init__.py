"""What `asha` is made of: its rungs, its plan for the budget, and what its model is told."""
