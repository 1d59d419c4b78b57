"""What the SASS and PTX parsers share."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from lark import Lark, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken


def build_parser(grammar: str, starts: Sequence[str], builder: Transformer[Any, Any]) -> Lark:
    """Build an LALR parser that calls `builder` as it reduces, so that no deep tree is ever walked."""
    text = files("cyclestack.isa").joinpath(grammar).read_text(encoding="utf-8")
    return Lark(text, parser="lalr", start=list(starts), transformer=builder)


def describe(error: UnexpectedInput) -> str:
    if isinstance(error, UnexpectedCharacters):
        return f"unexpected {error.char!r}"
    if isinstance(error, UnexpectedToken) and error.token.type != "$END":
        return f"unexpected {shortened(error.token)!r}"
    return "it ends too soon"


def shortened(text: str, characters: int = 80) -> str:
    return text[:characters] + "..." if len(text) > characters else str(text)
