"""Compiled loops: arrays and a Generator in, arrays out. Nothing here knows PyMC."""
