"""Densities of one real number: finding their mass, integrating them and drawing from them.

`density` and `landmarks` read one from a model, `survey` maps it, and `posterior` and
`accept_reject` are the public ends. `peaks` is the quick way for smooth ones with one mode.
"""
