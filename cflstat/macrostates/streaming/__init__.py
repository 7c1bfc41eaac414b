"""Tables larger than memory: learn on a draw of the rows, and keep only sums of the others.

`census` counts, `draw` picks the rows to learn from, `scoring` sums the rest, and `totals` turns
the sums into results. `passes` runs each over the partitions, on Dask's scheduler.
"""
