"""A scan as SQL. A condition that goes down may pass too many rows, but never too few."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from transport.contract import Scan
from transport.errors import NotFoundError, TransportError, suggestion
from transport.providers.sql.link import MARK
from transport.providers.sql.relations import Operand, Relation
from transport.providers.sql.session import Session
from transport.values.filters import comparable
from transport.values.kinds import kind

type Condition = tuple[str, list[Any]]

_MOST_LISTED = 10_000


@dataclass
class Selection:
    fields: list[pa.Field]
    conditions: list[str] = field(default_factory=list)
    values: list[Any] = field(default_factory=list, repr=False)
    limit: int | None = None


def selection(session: Session, relation: Relation, scan: Scan) -> Selection:
    fields = {column.name: column for column in relation.schema}
    for name in scan.columns or ():
        if name not in fields:
            hint = suggestion(name, fields)
            raise NotFoundError(f"{scan.stream!r} has no column {name!r}. {hint}")
    names = [n for n in scan.columns or fields if n not in scan.exclude] or list(fields)[:1]
    if scan.cursor in fields and scan.cursor not in names:
        names.append(scan.cursor)
    chosen = Selection([fields[name] for name in names], [], list(relation.values), scan.limit)
    for name, operator, value in scan.filters:
        operand = session.operand(fields[name]) if name in fields else None
        if operand:
            pushed = _condition(session, fields[name], operand, operator, value)
        else:
            pushed = _bounds(session, fields[name], operator, value) if name in fields else None
        if pushed and len(chosen.values) + len(pushed[1]) <= session.most_values:
            chosen.conditions.append(f"({pushed[0]})")
            chosen.values += pushed[1]
            if operand and not operand.surplus:
                continue
        chosen.limit = None
    if scan.cursor in fields and scan.since is not None:
        column, chosen.limit = fields[scan.cursor], None
        if operand := session.operand(column):
            pushed = _condition(session, column, operand, ">=", scan.since)
        else:
            pushed = session.bound_on(column, ">=", scan.since, cursor=True)
        if pushed:
            chosen.conditions.append(f"({pushed[0]} or {session.quote(column.name)} is null)")
            chosen.values += pushed[1]
    return chosen


def _condition(
    session: Session, column: pa.Field, operand: Operand, operator: str, value: Any
) -> Condition | None:
    name = session.quote(column.name)
    if value is None and operator in {"==", "!="}:
        return f"{name} is {'null' if operator == '==' else 'not null'}", []
    listed = operator.endswith("in")
    given = _in_column_type(column, value if listed else [value])
    if given is None or (not listed and given == [None]):
        return None
    # Arrow tells -0.0 from 0.0 in a list, and databases do not.
    if operator == "not in" and kind(column.type) == "float":
        return None
    values = [session.parameter(item) for item in given if item is not None]
    sign = {"==": "=", "!=": "<>"}.get(operator, operator)
    test = f"{sign} ({', '.join(MARK * len(values))})"
    if not values:
        sql = "1 = 0" if operator == "in" else "1 = 1"
    elif (
        operand.indexed
        and operator in {"==", "in"}
        and (not operand.ascii_index or all(map(str.isascii, values)))
    ):
        sql, values = f"{operand.indexed} {test} and {operand.exact} {test}", values * 2
    else:
        sql = f"{operand.exact} {test}"
    if listed:
        null_passes = (None in given) == (operator == "in")
        sql = f"({sql}) or {name} is null" if null_passes else f"{sql} and {name} is not null"
    return sql, values


def _bounds(session: Session, column: pa.Field, operator: str, value: Any) -> Condition | None:
    signs = {"==": (">=", "<="), ">": (">=",), ">=": (">=",), "<": ("<=",), "<=": ("<=",)}
    given = _in_column_type(column, [value]) if operator in signs else None
    if not given or given[0] is None:
        return None
    bounds = (session.bound_on(column, sign, given[0], cursor=False) for sign in signs[operator])
    found = [bound for bound in bounds if bound]
    values = [value for _, bound_values in found for value in bound_values]
    return (" and ".join(f"({sql})" for sql, _ in found), values) if found else None


def _in_column_type(column: pa.Field, values: Any) -> list[Any] | None:
    """A filter's values as the engine will compare them, or None if they cannot go down."""
    if len(values) > _MOST_LISTED:
        return None
    try:
        compared, operands = comparable(pa.chunked_array([], column.type), values, column.name)
    except TransportError:
        return None
    if compared.type != column.type:
        return None
    if kind(column.type) in {"timestamp", "timestamptz"}:
        try:
            operands = operands.cast(pa.timestamp("us", column.type.tz and "UTC"))
        except pa.ArrowInvalid:
            return None
    result: list[Any] = operands.to_pylist()
    awkward = (
        "\0" in item if isinstance(item, str) else isinstance(item, float) and item - item != 0
        for item in result
    )
    return None if any(awkward) else result
