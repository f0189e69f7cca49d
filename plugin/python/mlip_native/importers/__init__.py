"""Converters from other codes' models. Each has `load` and `convert`, and those for PyTorch checkpoints
need their reference packages."""
