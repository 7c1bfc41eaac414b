"""Propensity-score matching and weighting. Nothing but `effects` and `bounds` sees an outcome.

`inputs` reads the rows and `plan` checks the options. `matcher` then builds a `design` from the
score of `distance` and the pairs of `pairing`, or `matchit` takes one from R. `account`,
`balance`, `effects` and `bounds` each answer one question about that design.
"""
