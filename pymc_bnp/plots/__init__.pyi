from .exact import plot_envelope as plot_envelope
from .exact import plot_exact as plot_exact
