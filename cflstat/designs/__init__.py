"""Kinds of study. Each turns a sample into scores, and states its estimand and assumptions.

To add one, subclass `design.Design` and `infer.scores.Scores`, and name it in `choice.design_of`.
Every question of a fit then works for it.
"""
