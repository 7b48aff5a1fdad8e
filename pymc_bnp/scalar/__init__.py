"""Search, integrate and sample an unnormalised log-density of one real number, in NumPy."""
