"""Edits a stored CREATE TABLE, for databases that cannot alter a column's type."""

import re

from transport.errors import DataError
from transport.query import Syntax


def redeclared(syntax: Syntax, definition: str, position: int, old: str, new: str) -> str:
    """The statement from its opening bracket on, with another type for one column."""
    word = rf"(?:{syntax.quoted})+|[^\s(),\"'`\[]+"
    tokens = re.finditer(rf"(?P<comment>{syntax.comment})|{word}|[(),]", definition, re.DOTALL)
    depth, column, start = 0, -1, 0
    for token in (token for token in tokens if not token["comment"]):
        if depth == 1 and column == position:
            rest = definition[token.end() :].lstrip()
            if rest.upper().startswith(old.upper()):
                return f"{definition[start : token.end()]} {new} {rest[len(old) :]}"
            break
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 1 and token[0] in {"(", ","}:
            start, column = token.start() if column < 0 else start, column + 1
    raise DataError("The table's definition is too unusual to alter. Change the type by hand.")
