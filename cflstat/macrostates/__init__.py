"""From a sample to macrostates and their effects, as records. Nothing here is worded."""
