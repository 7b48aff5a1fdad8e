"""The settings of a MacEachern step."""

from typing import Literal, NamedTuple

Algorithm = Literal["auto", "escobar-west", "neal2", "neal3", "neal8"]


class Options(NamedTuple):
    """How many moves of each kind make one draw. None leaves the choice to the sampler."""

    algorithm: Algorithm = "auto"
    sweeps: int | None = None
    split_merges: int | None = None
