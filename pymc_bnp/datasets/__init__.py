"""Small public data sets."""

from importlib.resources import files

import pandas as pd

__all__ = ["colon", "faithful", "galaxies", "motorcycle", "penguins", "radon", "sleep", "tabasco"]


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


def motorcycle() -> pd.DataFrame:
    """Return 133 readings of a head's ``acceleration``, in g, at a ``time`` in ms after an impact.

    From simulated motorcycle crashes that tested helmets (Silverman, 1985), as in R's MASS.
    """
    return _read("motorcycle")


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


def colon() -> pd.DataFrame:
    """Return the ``days`` until colon cancer recurred, or follow-up ended, for 619 patients.

    After surgery each was randomised to an ``arm``: "observation", or "treatment" with levamisole
    and fluorouracil. ``recurred`` is False where the time is censored. ``age`` is in years, and
    ``nodes``, the number of lymph nodes with cancer, has gaps. From Laurie and others (1989) and
    Moertel and others (1990), as in R's survival, without the arm of levamisole alone.
    """
    return _read("colon")


def radon() -> pd.DataFrame:
    """Return the ``log_radon`` of 919 homes in Minnesota, in log pCi/L, and their ``county``.

    From a survey of the US Environmental Protection Agency, as in Gelman and Hill (2007) and in R's
    HLMdiag, rounded to four decimals.
    """
    return _read("radon")


def sleep() -> pd.DataFrame:
    """Return the mean ``reaction`` time in ms of each ``subject``, on ``days`` 0 to 9 of a study.

    After day 2, these 18 subjects had three hours in bed a night. From Belenky and others (2003),
    as in ``sleepstudy`` of R's lme4.
    """
    return _read("sleep")
