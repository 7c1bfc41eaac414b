"""Data files as tables."""
