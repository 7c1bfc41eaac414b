"""Presentation of finished results. Nothing here computes a statistic."""
