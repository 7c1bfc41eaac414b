"""The R package's side of Python: `entry` answers its calls, and `objects` makes its lists."""
