"""Summaries of posterior draws. `readers` turns a result of any form of model into a `Fit`.

- From its measures: `densities`, `quantiles`, `moments`, `groups`, `prediction`, `missing` and
  `export`. `points` labels what they find, and `intervals` makes bands of it.
- From its labels, which `partitions` reads: `counts` and `clustering`. The latter joins `modes` if
  asked, runs the `search`, and returns an `estimate`, which has a `profile`.
- About the fit itself: `diagnostics`, `pointwise` and `relevance`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
