"""Propensity-score matching and weighting. Nothing but `effects` and `bounds` sees an outcome."""
