"""What differs between the tasks, and the training, predicting and scoring that they share.

The names of `__init__.pyi` are imported on first use, so that experiments can be listed without them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
