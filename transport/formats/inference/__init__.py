"""Gives text columns the type that loses nothing, judging by every row."""

from transport.formats.inference.columns import Conventions
from transport.formats.inference.tables import Piece, Pieces, typed_pieces, typed_table

__all__ = ["Conventions", "Piece", "Pieces", "typed_pieces", "typed_table"]
