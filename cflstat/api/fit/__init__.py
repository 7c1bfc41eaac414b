"""`Fit`, and the functions that answer its questions. Each takes the fit's `FitState`."""
