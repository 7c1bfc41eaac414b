"""Figures 1 and 2 and Tables A1 and A3 of "Causal Feature Learning in the Social Sciences".

Takes the folder that holds nsw.dta, LaLonde's (1986) sample of 722 men, which Rajeev Dehejia
publishes at users.nber.org/~rdehejia/nswdata2.html.
"""

import sys
from pathlib import Path

import cflstat as cs

nsw = cs.read(Path(sys.argv[1]) / "nsw.dta")
GAIN = "I(re78 - re75)"

# The paper puts the treatment among the covariates. Such macrostates describe, and test nothing.
DESCRIBED = f"{GAIN} ~ treat + age + education"
for k in (2, 3, 4):
    fit = cs.cfl(DESCRIBED, nsw, k=k)
    fit.plot("profile").savefig(f"nsw-figure-1-k{k}.png")
    fit.plot(covariate="age").savefig(f"nsw-figure-2-k{k}.png")
    print(cs.table(fit, "text"), end="\n\n")

print("Table A1: the split at the mean age, taken as if it had been fixed in advance")
older = nsw["age"] > nsw["age"].mean()
print(cs.interaction_test(f"{GAIN} ~ 1", nsw, treatment="treat", groups=older, vcov="classical"))
print(cs.interaction_test(f"{GAIN} ~ 1", nsw, treatment="treat", groups=older).p_value, "with HC3")

print("\nThe same question, allowing for the search that suggested the split")
for target in ("outcome", "effect"):
    options = {"treatment": "treat", "propensity": "design", "target": target, "k": 2}
    tested = cs.cfl(f"{GAIN} ~ age + education", nsw, **options)
    print(f"target={target!r}", tested.heterogeneity(), tested.interaction_test(), sep="\n")
tested.plot(covariate="age").savefig("nsw-age-by-arm.png")

print("\nTable A3: the least share treated in any of four macrostates")
for bins in (10, 27, 45, 62, 88):
    print(bins, f"bins: {cs.cfl(DESCRIBED, nsw, k=4, bins=bins).profile()['treat'].min():.3f}")
