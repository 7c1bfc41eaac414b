"""R's data frames as tables, and an R session through rpy2.

Only scalars, text, lists and bytes cross to R, because the stock converters of reticulate and rpy2
corrupt missing values. `codec.py` and `codec.R` are the two halves of that format.
"""
