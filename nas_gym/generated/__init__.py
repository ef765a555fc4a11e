"""Endless made-up tasks, to train search policies on."""
