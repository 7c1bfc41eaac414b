"""What a match consists of."""

from dataclasses import dataclass

from cflstat._base.notes import Note
from cflstat.matching.design import Design
from cflstat.matching.inputs import Inputs


@dataclass(frozen=True, eq=False)
class MatchRecord:
    """`cautions` concern the covariates. Those on the match itself follow from its `design`."""

    inputs: Inputs
    design: Design
    cautions: tuple[Note, ...]
