"""Least squares and two-stage least squares, with absorbed effects and robust covariances.

statsmodels and linearmodels fit a regression, and give its classical, HC1, HC3 or CR1 covariance,
wherever they do so accurately and cheaply (`libraries`). The code here does what they do not:

- Sparse absorption of large factors (`absorption`). statsmodels would write out their dummies.
- R's rule for collinear columns, which drops the later one (`qr`). statsmodels shares a
  coefficient among collinear columns, and linearmodels refuses them.
- CR2, and Satterthwaite's degrees of freedom for it and for the cluster jackknife (`sandwich`).
  Neither library has those. statsmodels' jackknife passes over all rows for each cluster, and
  fails if a regressor is zero outside one cluster.
- Influence functions (`sandwich`), which joint inference over several outcomes needs. They give
  the other covariances too, in the cases that `libraries` declines.

`model` says what a regression holds, `within` prepares its columns, and `fit` estimates from them.
`interaction` is the regression of `interaction_test`, which `statsmodels_results` and
`linearmodels_results` hand to the user as those libraries' objects.
"""
