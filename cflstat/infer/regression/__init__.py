"""Least squares and two-stage least squares, with absorbed effects and robust errors."""
