"""Step methods: adapters from the step interface of PyMC to the engine."""
