"""Formulas with the grammar and the meaning that they have in R."""
