"""Numerics on NumPy arrays.

The names below take plain sequences, NumPy arrays, or Polars or pandas columns. The outcome comes first, as
0 and 1 or as booleans; higher scores mean riskier; missing values are refused.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
