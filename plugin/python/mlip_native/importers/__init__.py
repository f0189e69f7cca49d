"""Converters from PyTorch checkpoints. Each module needs its reference package, and has `load` and
`convert`."""
