"""Bayesian optimisation's parts: a Gaussian process, candidates and the acquisition function."""
