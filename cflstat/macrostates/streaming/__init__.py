"""Tables larger than memory: learn on a draw of the rows, and keep only sums of the others.

`census` counts, `draw` picks the rows to learn from, `scoring` makes `sums` of the rest, and
`totals` turns those into results. `passes` runs each over the partitions, on Dask's scheduler.
"""
