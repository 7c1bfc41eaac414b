"""From raw columns to macro-variables, to a graph, to its test, on a simulated survey."""

import numpy as np
import pandas as pd

import cflstat as cs

rng, ROWS = np.random.default_rng(0), 10_000


def chance(probability):
    return np.where(rng.random(ROWS) < probability, "yes", "no")


# Background matters only through a threshold on two raw columns.
survey = pd.DataFrame(
    {"parents_income": rng.lognormal(10, 0.5, ROWS), "siblings": rng.poisson(2, ROWS)}
)
secure = survey["parents_income"] / (1 + survey["siblings"]) > 8_000
survey["grant"] = chance(0.4)
survey["degree"] = chance(0.1 + 0.5 * secure + 0.3 * (survey["grant"] == "yes"))
survey["employed"] = chance(0.5 + 0.35 * (survey["degree"] == "yes"))

# The macro-variable is learned on 40% of the rows, and the graph on the others.
learned = {"background": "degree ~ parents_income + siblings"}
graph = cs.discover(survey, macrostates=learned, bootstrap=20)
print(graph, graph.to_dagitty(), sep="\n\n")
graph.plot().savefig("graph.png")

# A graph should be tested on other rows than those that suggested it, or be stated beforehand.
believed = "background -> degree <- grant; degree -> employed"
rival = "background -> degree; grant -> employed; degree -> employed"
for one in (believed, rival):
    print(f"\n{one}", cs.graph_test(one, survey, macrostates=learned), sep="\n")

# With hidden causes there may be no independence to test, but inequalities remain. Can three
# test scores owe their agreement to skills that each serve only two of them?
ability = rng.random(500) < 0.5
scores = pd.DataFrame(
    {name: ability ^ (rng.random(500) < 0.02) for name in ("read", "write", "count")}
)
print(cs.graph_test("read <-> write; write <-> count; count <-> read", scores))
