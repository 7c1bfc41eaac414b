"""From scores to estimates, covariances and tests. Nothing here knows a learner or words a result.

Start at `scores` (what a design must supply), then `ratios` (scores to estimates), `effects`
(estimates for learned groups) and `intervals`. Only `margins` may widen an interval.
"""
