"""R and Python: `entry` serves R through reticulate, and `embedded` serves Python through rpy2.

Only scalars, text, lists and bytes cross, because the stock converters of both packages corrupt
missing values. `codec.py` and `codec.R` are the two halves of that format.
"""
