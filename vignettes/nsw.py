"""Who gained from the National Supported Work experiment? `make demo` runs this."""

import cflstat as cs

nsw = cs.datasets.load("nsw")
fit = cs.cfl("I(re78 - re75) ~ age + educ + re75", nsw, treatment="treat", propensity="design")
print(fit)
print()
print(fit.effects(by="nodegree"))
fit.report("nsw.html")
