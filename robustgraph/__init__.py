"""The core: graphs, data, the interfaces of methods, attacks, metrics and certifiers, and the audit.

Names load on first use, so that importing the package costs nothing. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
