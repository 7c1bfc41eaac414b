# The analysis of nsw.py, from R.
library(cflstat)

nsw <- cfl_dataset("nsw")
fit <- cfl(I(re78 - re75) ~ age + educ + re75, nsw, treatment = treat, propensity = "design")
print(fit)
cat("\n")
print(cfl_effects(fit, by = nodegree))
