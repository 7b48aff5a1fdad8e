"""A check that a model treats the rows of its covariates one by one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np


def refuse_coupled_rows(
    evaluate: Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]],
    fitted: Mapping[str, np.ndarray],
) -> None:
    """Check that rows of the fit, each given alone, get the results that they had among the rest.

    ``evaluate`` maps values like those in ``fitted`` to arrays. In both, the first axis runs over
    the rows.
    """
    with np.errstate(all="ignore"):
        together = evaluate(dict(fitted))
        for row in _telling_rows(fitted):
            apart = evaluate({name: values[[row]] for name, values in fitted.items()})
            for alone, among in zip(apart, together, strict=True):
                expected = among[[row]] if len(alone) < len(among) else among
                if alone.shape != expected.shape or not np.allclose(alone, expected):
                    raise ValueError(
                        "covariates: the model combines the rows of its pm.Data, as in "
                        "x - x.mean(), so new rows would be transformed differently. Transform "
                        "them beforehand."
                    )


def _telling_rows(fitted: Mapping[str, np.ndarray]) -> set[int]:
    """Return the ends and the extremes, since any one row may be the mean, or start a sum."""
    rows: set[int] = set()
    for values in fitted.values():
        columns = values.reshape(len(values), -1)
        widest = columns[:, columns.std(axis=0).argmax()]
        rows |= {0, len(values) - 1, int(widest.argmin()), int(widest.argmax())}
    return rows
