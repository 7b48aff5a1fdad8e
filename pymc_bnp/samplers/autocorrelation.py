"""How slowly a chain mixed while it was tuning."""

import numpy as np


def slowest_time(draws: np.ndarray) -> float:
    """Return the longest autocorrelation time among (draw, summary) values, or 1 if none moves."""
    return max((_time(series) for series in draws.T if np.ptp(series) > 1e-9), default=1.0)


def _time(series: np.ndarray) -> float:
    """Add up the autocorrelations, as far as the first that is not positive."""
    centred = series - series.mean()
    correlations = np.correlate(centred, centred, "full")[len(series) - 1 :] / (centred @ centred)
    return 2 * correlations[: np.argmax(correlations <= 0)].sum() - 1
