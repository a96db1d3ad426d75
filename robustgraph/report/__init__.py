"""An audit's report as self-contained pages, and any command's results for a terminal or a notebook.

Names load on first use, since the pages need Matplotlib and most commands draw nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
