"""From observational to causal macrostates, in a simulated town whose truth is known.

Exercise protects health. Owning a dog only reflects wealth, which is hidden and protects it too.
"""

import numpy as np
import pandas as pd

import cflstat as cs

rng = np.random.default_rng(0)


def health(exercise, wealthy):
    return np.round(2 * (exercise > 3) + wealthy + rng.normal(size=len(wealthy)), 1)


wealthy = rng.random(8_000) < 0.5
town = pd.DataFrame(
    {
        "exercise": rng.uniform(0, 6, 8_000),
        "dog": np.where(wealthy, "yes", "no"),
        "age": rng.integers(20, 80, 8_000),
    }
)
town["health"] = health(town["exercise"], wealthy)

# Observation finds four macrostates, because a dog predicts health as well.
fit = cs.cfl("health ~ exercise + dog + age", town)
print(fit, fit.importance(), fit.within_test(), fit.deviations(), sep="\n\n")
fit.plot("splits").savefig("coarsening-splits.png")

# Which outcomes belong together, and how does each macrostate bear on them?
outcomes = fit.outcome_macrostates(3)
print(outcomes.rules, fit.regularity(3, epsilon=0.1), sep="\n\n")
outcomes.plot().savefig("coarsening-outcomes.png")

# An experiment imposes a few profiles on people chosen at random, whatever their wealth.
plan = fit.plan_experiment(margin=0.15)
trial = plan.profiles.loc[plan.profiles.index.repeat(plan.profiles["assign"])]
trial = trial.assign(health=health(trial["exercise"], rng.random(plan.total) < 0.5))
print(plan, fit.causal_macrostates(trial, margin=0.15), sep="\n\n")

# The same answer from the model itself. X runs over (exercises, dog); Z is wealth.
p_x_given_z = [[0.45, 0.05, 0.45, 0.05], [0.05, 0.45, 0.05, 0.45]]
healthy = np.add.outer([0.1, 0.3], [0, 0, 0.5, 0.5])
print(cs.exact_partitions([0.5, 0.5], p_x_given_z, np.dstack([1 - healthy, healthy])))
