"""Keep ``pm.find_MAP`` from returning a fit whose clusters never moved."""

from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable


def refuse_unless(is_sampled: TensorVariable, logp: TensorVariable, form: str) -> TensorVariable:
    """Return a log-probability that raises while the clusters are at their placeholder.

    It must raise at the very start, since PyMC turns an optimiser's later errors into warnings.
    """
    message = (
        f"Only pm.sample, with the step bnp.MacEachern, can fit a {form}: pm.find_MAP cannot move "
        "its clusters. It can fit a StickBreaking."
    )
    return CheckAndRaise(ValueError, message)(logp, is_sampled)
