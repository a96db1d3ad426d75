"""An audit's report as one self-contained page, and any command's results for a notebook."""

from launch.report.page import for_notebook, write

__all__ = ["for_notebook", "write"]
