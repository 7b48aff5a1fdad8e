"""Read from a model's graph how it depends on a Partition, and compile that for the engine."""
