"""What every layer needs: errors, limits, seeds and threads, folds and atomic writes."""
