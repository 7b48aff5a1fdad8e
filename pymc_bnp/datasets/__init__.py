"""Small public data sets."""

from importlib.resources import files

import pandas as pd

__all__ = ["faithful", "galaxies", "penguins", "tabasco"]


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / f"{name}.csv").open() as file:
        return pd.read_csv(file)


def galaxies() -> pd.DataFrame:
    """Return the ``velocity`` in km/s of 82 galaxies in the Corona Borealis region.

    From Postman, Huchra and Geller (1986) and Roeder (1990), as in R's MASS, where the 78th
    row reads 26690 for the original 26960.
    """
    return _read("galaxies")


def faithful() -> pd.DataFrame:
    """Return the length of 272 ``eruptions`` of Old Faithful and the ``waiting`` time, in minutes.

    From Azzalini and Bowman (1990) and Härdle (1991), as in R's datasets.
    """
    return _read("faithful")


def penguins() -> pd.DataFrame:
    """Return the ``species``, the ``sex`` and four measurements of 344 penguins, with some gaps.

    Collected by Kristen Gorman and the Palmer Station LTER (Gorman, Williams and Fraser, 2014), as
    in R's palmerpenguins (Horst, Hill and Gorman, 2020). The licence is CC0.
    """
    return _read("penguins")


def tabasco() -> pd.DataFrame:
    """Return the annual ``rainfall_mm`` of Tabasco, Mexico, for each ``year`` from 1985 to 2020.

    From the Servicio Meteorológico Nacional (CONAGUA), as tabulated by Román Padilla (2021).
    """
    return _read("tabasco")
