"""From a formula and a table to one validated sample of arrays."""
