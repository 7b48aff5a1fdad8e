"""The allocation of grouped rows under a `Hierarchical` prior, for both engines."""
