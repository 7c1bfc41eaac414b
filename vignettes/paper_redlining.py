"""Appendix B of "Causal Feature Learning in the Social Sciences": matching, then macrostates.

Takes the folder that holds redlining.csv: Meier and Mitchell's Historic Redlining Indicator for
2010 and 2020 (openICPSR), joined by tract to the measures behind Brokamp et al.'s (2019)
deprivation index. The paper's own file is unpublished. Both years score the same maps of the
1930s, so a rise mostly means a redrawn tract: this shows the workflow, and is no finding.
"""

import sys
from pathlib import Path

import cflstat as cs

tracts = cs.read(Path(sys.argv[1]) / "redlining.csv")
BEFORE = " + ".join(name for name in tracts.columns if name.endswith("_2015"))

matched = cs.match(f"hri_up ~ {BEFORE}", tracts)
print(matched, matched.balance(), matched.effect(["d_poverty", "d_median_income"]), sep="\n\n")
matched.plot().savefig("redlining-figure-a3.png")
matched.plot("overlap").savefig("redlining-figure-a4.png")

fit = cs.cfl(f"d_poverty ~ {BEFORE}", matched)
print(fit)
fit.plot("profile").savefig("redlining-figure-a2.png")
fit.plot(covariate="poverty_2015").savefig("redlining-figure-a5.png")
