"""The rule by which a column is found under another spelling of its name, in files and in arguments."""

import re
import unicodedata


def name_key(name: str) -> str:
    """Returns what the spellings of one column name share: `Node ID`, `node_id` and `# node-id` are equal."""
    return re.sub(r"^#|[\s_-]", "", unicodedata.normalize("NFKC", name).strip()).casefold()
