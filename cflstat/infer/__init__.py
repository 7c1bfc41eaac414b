"""From scores and held-out labels to estimates, intervals and tests."""
