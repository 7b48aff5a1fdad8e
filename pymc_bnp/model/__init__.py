"""The PyMC distributions, and the reading of their graphs."""
