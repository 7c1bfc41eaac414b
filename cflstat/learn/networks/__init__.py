"""Ensembles of small neural networks, trained in torch and evaluated in NumPy."""
