"""Table A2 of "Causal Feature Learning in the Social Sciences": macrostates as controls.

Takes the folder that holds newspapers.dta, the replication file of Gerber, Karlan and Bergan
(2009), "Does the Media Matter?", from the American Economic Journal: Applied Economics 1(2).
"""

import sys
from pathlib import Path

import cflstat as cs

voters = cs.read(Path(sys.argv[1]) / "newspapers.dta")
FORMULA = (
    "consindexgen ~ Bfemale + reportedage + Bvoted2001 + Bvoted2002 + Bvoted2004 + Bconsumer"
    " + Bpreferrepub + Bpreferdem + Bgetsmag"
)

for k in (3, 4, 6, 8, 12):
    fit = cs.cfl(FORMULA, voters, treatment="treatment", propensity="design", k=k)
    effects = fit.ate(method="macrostates").tidy()
    print(k, *(f"{e.contrast} {e.estimate:.3f} ({e.std_error:.3f})" for e in effects.itertuples()))

fit = cs.cfl(FORMULA, voters, treatment="treatment", propensity="design")
print(fit)
fit.plot("profile").savefig("newspapers-figure-a1.png")
