"""What the SASS and PTX parsers share."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from cyclestack.base.cache import cache_folder, note_use

MAX_NESTING = 200
_DEPTH_CHANGE = {"LBRACE": 1, "LPAR": 1, "LSQB": 1, "RBRACE": -1, "RPAR": -1, "RSQB": -1}


class _TooDeepError(UnexpectedToken):
    pass


class _NestingLimit(PostLex):
    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        for token in stream:
            depth += _DEPTH_CHANGE.get(token.type, 0)
            if depth > MAX_NESTING:
                raise _TooDeepError(token, set())  # type: ignore[no-untyped-call]
            yield token


def build_parser(grammar: str, starts: Sequence[str], builder: Transformer[Any, Any]) -> Lark:
    """Build an LALR parser that calls `builder` as it reduces, so that no deep tree is ever walked."""
    text = files("cyclestack.isa").joinpath(grammar).read_text(encoding="utf-8")
    digest = hashlib.sha256(repr((text, starts)).encode()).hexdigest()[:20]
    tables = cache_folder() / f"{Path(grammar).stem}-{digest}.lark"
    with suppress(OSError):  # Lark does without a file that it cannot read or write
        tables.parent.mkdir(parents=True, exist_ok=True)
    note_use(tables)
    options = {"start": list(starts), "transformer": builder, "postlex": _NestingLimit()}
    return Lark(text, parser="lalr", cache=str(tables), **options)


def describe(error: UnexpectedInput) -> str:
    if isinstance(error, _TooDeepError):
        return f"brackets are nested over {MAX_NESTING} deep"
    if isinstance(error, UnexpectedCharacters):
        return f"unexpected {error.char!r}"
    if isinstance(error, UnexpectedToken) and error.token.type != "$END":
        return f"unexpected {shortened(error.token)!r}"
    return "it ends too soon"


def shortened(text: str, characters: int = 80) -> str:
    return text[:characters] + "..." if len(text) > characters else str(text)
