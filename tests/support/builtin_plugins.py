"""Runs built-in plugins in every way that the engine does, and checks that the ways agree."""

KEY = "9f2b7c41d08e6a35f1c9b4e7a2d6083c"
OTHER_KEY = "5e1a8d3f70c4b926e8f0a7d1c3b5492f"


def as_table(data):
    import pyarrow as pa

    from transport.values.objects import column_from_objects

    if isinstance(data, pa.Table):
        return data
    return pa.table({name: column_from_objects(values, name) for name, values in data.items()})


def pipeline_of(*plugins):
    from transport.plugins.pipeline import Plugins

    return Plugins(plugins).pipeline()


def applied(data, *plugins):
    """The result as lists by column: the same whole, row by row, as a frame and as Arrow."""
    from transport.frames import to_frame, to_table
    from transport.values.json_values import python_values

    def lists(*tables):
        names = tables[0].column_names
        return {n: [v for table in tables for v in python_values(table[n])] for n in names}

    table = as_table(data)
    whole = lists(to_table(pipeline_of(*plugins).on_frame(to_frame(table), "t")))
    assert lists(pipeline_of(*plugins).on_table(table, "t", piece=False)) == whole
    if pipeline_of(*plugins).per_chunk:
        pieces = [table.slice(0, 0), *(table.slice(row, 1) for row in range(len(table)))]
        frames, tables = pipeline_of(*plugins), pipeline_of(*plugins)
        results = [frames.on_frame(to_frame(piece, piece=True), "t") for piece in pieces]
        assert lists(*map(to_table, results)) == whole
        assert lists(*(tables.on_table(piece, "t", piece=True) for piece in pieces)) == whole
    return whole


def refusal(data, *plugins):
    """The message and traceback with which the plugins refuse the data."""
    import traceback

    import pytest

    from transport import TransportError

    with pytest.raises(TransportError) as caught:
        pipeline_of(*plugins).on_table(as_table(data), "t", piece=False)
    link, said = caught.value, []
    while link is not None:
        said += traceback.format_exception_only(link)
        link = link.__cause__ or link.__context__
    return "".join(said)
