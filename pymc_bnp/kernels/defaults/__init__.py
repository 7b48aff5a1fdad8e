"""How kernels follow the data when their parameters are left out."""
