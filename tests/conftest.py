import os

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Test workers share the cores, so numerical libraries get one thread each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# Property tests draw the same cases on every machine, however slow it is.
settings.register_profile(
    "fixed",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("fixed")

# Hypothesis would also draw the constants in whichever local modules are imported by then, which
# depends on the order of the tests and on where the package is installed. No setting stops that.
assert providers.is_local_module_file
providers.is_local_module_file = lambda path: False
