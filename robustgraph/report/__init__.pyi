from .page import exposure_files as exposure_files
from .page import files as files
from .page import for_notebook as for_notebook
from .plots import certificate_files as certificate_files
from .text import as_text as as_text
