"""How draws are stored, and the random measures that they stand for."""
