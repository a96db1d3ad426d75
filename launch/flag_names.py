"""The library's messages name arguments, in backticks. A command shows them as its flags."""

import ast
import re
from collections.abc import Container

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]*))?`")
_FLAG_OF = {"settings": "set"}


def as_flags(text: str, flags: Container[str]) -> str:
    """Turns `unknown_label='NA'` into --unknown_label=NA, if that is one of `flags`."""

    def flag(found: re.Match[str]) -> str:
        name = _FLAG_OF.get(found[1], found[1])
        if name not in flags:
            return found[0]
        try:
            value = True if found[2] is None else ast.literal_eval(found[2])
        except (ValueError, SyntaxError):  # a placeholder, such as COLUMN
            value = found[2]
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no{name}"
        return f"--{name}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}"

    return _ARGUMENT.sub(flag, text)
