"""The sampler of mixtures with a conjugate kernel."""
