"""Learning macrostates from arrays. Nothing here knows of formulas or p-values."""
