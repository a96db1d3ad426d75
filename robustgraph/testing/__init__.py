"""The contract suites, as functions to call on your own code. They need no test framework."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
