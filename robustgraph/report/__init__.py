"""An audit's report as self-contained pages, and any command's results for a notebook."""

from robustgraph.report.page import files, for_notebook

__all__ = ["files", "for_notebook"]
