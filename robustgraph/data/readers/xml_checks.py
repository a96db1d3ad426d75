"""Refuses XML that defines entities, a few lines of which can expand to gigabytes."""

from collections.abc import Iterable
from xml.parsers import expat

from robustgraph.errors import InputError


def parser_without_entities(origin: object) -> expat.XMLParserType:
    def refuse(*_: object) -> None:
        raise InputError(f"{origin} defines XML entities, which can expand without limit. Remove them.")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    return parser


def check_prolog(origin: object, blocks: Iterable[bytes]) -> None:
    """Reads as far as the first element, after which no entity can be defined."""
    parser, elements = parser_without_entities(origin), []
    parser.StartElementHandler = lambda name, _: elements.append(name)
    for block in blocks:
        parser.Parse(block)
        if elements:
            return
