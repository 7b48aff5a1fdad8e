"""Moves on a partition and its atoms that need only the values of the likelihood."""
