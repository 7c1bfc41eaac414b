"""Sparse regression on a dictionary of slopes, steps and their products."""
