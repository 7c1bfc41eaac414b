"""The theory of coarsening as tools: exact, outcome, causal and approximate partitions."""
