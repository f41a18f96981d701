"""Children's heart surgery, from a national audit extract: `score`, `monitor` and `develop`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
