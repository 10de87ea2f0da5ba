"""Tables for reprs. Every cell is escaped, for a page or for a terminal."""

from collections.abc import Iterable, Sequence
from html import escape


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Control characters are spelled out, so that a name cannot drive the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def html_text(text: str) -> str:
    """Text for a page. Notebooks typeset what lies between dollar signs in one text node."""
    return escape(text).replace("$", "<span>$</span>")


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: int) -> str:
    """A table in which the column at `numeric` is aligned to the right."""

    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ("right" if index == numeric else "left" for index in range(len(cells)))
        return "".join(
            f'<{tag} style="text-align:{side}">{html_text(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"


def text_table(rows: Iterable[Sequence[str]], numeric: int | None = None) -> list[str]:
    """Indented lines in aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(
            "  " + (cell.rjust if index == numeric else cell.ljust)(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]
