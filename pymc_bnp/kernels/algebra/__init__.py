"""The compiled mathematics of the kernels."""
