"""The keys: those of Algorithm 1, and two more."""

from typing import ClassVar, Literal

from pydantic import Field

from htmtwin.design.block import BlockDesign, BlockPooler


class KWinnersPooler(BlockPooler):
    inhibition: Literal["k-winners"] = "k-winners"
    k: int = Field(2, ge=1)
    min_overlap: int = Field(1, ge=0)  # below it a column never wins, so blank paper has no winners


class KWinnersDesign(BlockDesign):
    description: ClassVar[str] = "a design with k-winners inhibition"

    pooler: KWinnersPooler = KWinnersPooler()
