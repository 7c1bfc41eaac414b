"""Kinds of study. Each turns a sample into scores, and states its estimand and assumptions."""
