"""The theory of coarsening as tools: exact, outcome, causal and approximate partitions.

The partitions and the causal coarsening theorem are those of Chalupka, Perona and Eberhardt (2014)
and Chalupka, Eberhardt and Perona (2017). Huang, Lu and Tolbert (2025) extend them to binned
outcomes and to approximate partitions. Everything here returns values, which `report` words.
"""
