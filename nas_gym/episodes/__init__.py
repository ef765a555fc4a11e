"""A task under a reduction, for a batch of rows: what every environment is made of."""
