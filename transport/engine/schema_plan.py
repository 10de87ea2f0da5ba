"""Fits batches to a stream's stored columns, and plans the changes that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import ANY_TYPE, MAX_LENGTH, NATIVE_TYPE, Notes, Plan, Sink
from transport.engine.rules import Rules
from transport.errors import DataError, suggestion
from transport.values.casting import cast_exact, first_misfit, try_cast
from transport.values.kinds import MOMENTS, NUMBERS, Column, kind, plain, type_name
from transport.values.numbers import fitting_decimal
from transport.values.text import to_json, to_text
from transport.values.unify import wider_type

_FAMILIES = (NUMBERS, MOMENTS, {"json", "nested"})


class SchemaPlanner:
    """Prepares one stream of a sink for each batch that is written to it."""

    def __init__(self, sink: Sink, rules: Rules, stored: pa.Schema | None, notes: Notes) -> None:
        self._sink, self._rules, self._stored, self._notes = sink, rules, stored, notes
        self._fields = {column.name: column for column in stored or ()}
        self._plan: Plan | None = None
        # Columns made by this load hold nobody else's rows, so they follow the data freely.
        self._own: set[str] = set()
        self._past_floats: set[str] = set()

    @property
    def prepared(self) -> bool:
        return self._plan is not None

    def stored_names(self, names: Sequence[str]) -> list[str]:
        """Each name as it is stored, ignoring case and outer spaces where that is unambiguous."""
        if all(name in self._fields for name in names):
            return list(names)
        folded = [name.strip().casefold() for name in names]
        alike: dict[str, list[str]] = {}
        for stored in self._fields:
            alike.setdefault(stored.strip().casefold(), []).append(stored)
        return [
            alike[fold][0] if len(alike.get(fold, ())) == 1 == folded.count(fold) else name
            for name, fold in zip(names, folded, strict=True)
        ]

    def fit(self, table: pa.Table, first_row: int) -> pa.Table:
        """The table under its stored names and types, once the sink is prepared for it."""
        rules, first = self._rules, self._plan is None
        names = self.stored_names(table.column_names)
        replacing = first and rules.mode == "replace"
        keeps = self._sink.replace_keeps_table and set(names) == set(self._fields)
        create = first and (self._stored is None or (replacing and not keeps))
        if create or self._sink.schemaless:
            self._fields, names = {}, table.column_names
        before = dict(self._fields)
        free = create or self._sink.schemaless or (not first and self._owns_table)
        columns = [
            self._fit_column(name, column, first_row, cleared=replacing)
            if name in self._fields
            else self._add_column(name, column, first_row, free=free)
            for name, column in zip(names, table.columns, strict=True)
        ]
        fields = self._fields
        added = tuple(name for name in fields if name not in before)
        retyped = tuple(n for n in before if not before[n].equals(fields[n], check_metadata=True))
        if first or ((added or retyped) and not self._sink.schemaless):
            key = tuple(self.stored_names(rules.key))
            plan = Plan(rules.stream, rules.mode, pa.schema(fields.values()), key=key)
            plan = replace(plan, create=create, delete_missing=rules.delete_missing)
            if not create:
                added = () if self._sink.schemaless else added
                plan = replace(plan, clear=replacing, added=added, retyped=retyped)
            self._sink.prepare(plan)
            self._plan = plan
        return pa.table(columns, names)

    @property
    def _owns_table(self) -> bool:
        return self._stored is None or self._rules.mode == "replace"

    def _add_column(self, name: str, column: Column, first_row: int, *, free: bool) -> Column:
        if not free:
            if self._rules.schema_changes == "forbid":
                raise DataError(
                    f"{self._rules.stream!r} has no column {name!r}. "
                    f"{suggestion(name, self._fields)} To add it, give schema_changes='add'."
                )
            self._notes.add(f"Added column {name!r} to {self._rules.stream!r}.")
        self._own.add(name)
        return self._in_own_type(name, column, first_row)

    def _in_own_type(self, name: str, column: Column, first_row: int) -> Column:
        field = self._fields[name] = self._sink.storable(pa.field(name, plain(column[:0]).type))
        if self._sink.keeps_dictionaries and pa.types.is_dictionary(column.type):
            field = self._fields[name] = field.with_type(column.type)
        if _takes_any_type(field):
            return plain(column)
        return self._watched(
            name, cast_exact(column, field.type, name, self._rules.leeway, first_row)
        )

    def _watched(self, name: str, column: Column) -> Column:
        """Remember which of our own integer columns can no longer become floats."""
        own_integers = name in self._own and kind(column.type) == "integer"
        if (
            own_integers
            and try_cast(pa.chunked_array([list(pc.min_max(column).values())]), pa.float64())
            is None
        ):
            self._past_floats.add(name)
        return column

    def _fit_column(self, name: str, column: Column, first_row: int, *, cleared: bool) -> Column:
        field, own = self._fields[name], name in self._own
        if _takes_any_type(field):
            return plain(column)
        if own and kind(field.type) == "json":
            column = to_json(column)
        related = _related(
            self._sink.storable(pa.field(name, plain(column[:0]).type)), field, column
        )
        if (related or not (own or cleared)) and (
            fitted := self._fitted(column, field)
        ) is not None:
            return self._watched(name, fitted)
        if cleared:
            self._own.add(name)
            return self._in_own_type(name, column, first_row)
        changes = "text" if own else self._rules.schema_changes
        for wider in self._wider_fields(field, column, changes):
            if (fitted := self._fitted(column, wider)) is not None:
                self._fields[name] = wider
                if kind(field.type) != "null":
                    self._notes.add(
                        f"Changed column {name!r} of {self._rules.stream!r} "
                        f"from {_shown(field)} to {_shown(wider)}."
                    )
                return self._watched(name, fitted)
        raise self._mismatch(field, column, first_row)

    def _fitted(self, column: Column, field: pa.Field) -> Column | None:
        fitted = try_cast(column, field.type, self._rules.leeway)
        if fitted is not None and (limit := _max_length(field)) and _longest(fitted) > limit:
            return None
        return fitted

    def _wider_fields(self, field: pa.Field, column: Column, changes: str) -> Iterator[pa.Field]:
        if changes == "forbid" and kind(field.type) != "null":
            return
        if limit := _max_length(field):
            length = max(_longest(to_text(column)), 2 * limit)
            yield pa.field(field.name, field.type, metadata={MAX_LENGTH: str(length)})
        for data_type in self._wider_types(field, plain(column)):
            if data_type is not None:
                yield self._sink.storable(pa.field(field.name, data_type))
        # Text would hide a slip that round= or timezone= is there to settle.
        if changes == "text" and not {kind(field.type), kind(column.type)} <= MOMENTS:
            yield self._sink.storable(pa.field(field.name, pa.string()))

    def _wider_types(self, field: pa.Field, column: Column) -> Iterator[pa.DataType | None]:
        stored = kind(field.type)
        if stored not in {"integer", "decimal"} or kind(column.type) not in NUMBERS:
            yield wider_type(field.type, column.type)
            return
        if stored == "integer":
            yield wider_type(field.type, pa.int64())
            small = field.name in self._own and field.name not in self._past_floats
            if kind(column.type) == "float" and (small or field.type.bit_width < 64):
                yield pa.float64()
        if (needed := fitting_decimal(to_text(column))) is not None:
            yield wider_type(field.type, needed)

    def _mismatch(self, field: pa.Field, column: Column, first_row: int) -> DataError:
        if (text := try_cast(column, field.type, self._rules.leeway)) is None:
            row, remedy = first_misfit(column, field.type, self._rules.leeway)
        else:
            too_long = pc.greater(pc.utf8_length(text), _max_length(field))
            row, remedy = pc.index(too_long, True).as_py(), ""
        for changes, effect in (("add", "widens the column"), ("text", "makes the column text")):
            wider = self._wider_fields(field, column, changes)
            if any(self._fitted(column, candidate) is not None for candidate in wider):
                remedy += f"; schema_changes={changes!r} {effect}"
                break
        return DataError(
            f"Column {field.name!r} of {self._rules.stream!r} is {_shown(field)}, and the "
            f"{type_name(column.type)} value in row {first_row + row + 1} does not fit it "
            f"unchanged. Correct the value{remedy}."
        )


def _related(incoming: pa.Field, stored: pa.Field, column: Column) -> bool:
    kinds = {kind(incoming.type), kind(stored.type)}
    in_one_family = len(kinds) == 1 or any(kinds <= family for family in _FAMILIES)
    return in_one_family or column.null_count == len(column)


def _takes_any_type(field: pa.Field) -> bool:
    return ANY_TYPE in (field.metadata or {})


def _max_length(field: pa.Field) -> int:
    return int((field.metadata or {}).get(MAX_LENGTH, 0))


def _longest(text: Column) -> int:
    return int(pc.max(pc.utf8_length(text)).as_py() or 0)


def _shown(field: pa.Field) -> str:
    if native := (field.metadata or {}).get(NATIVE_TYPE):
        return str(native.decode())
    if field.type == pa.int64():
        return "bigint"
    limit = _max_length(field)
    return f"text({limit})" if limit else type_name(field.type)
