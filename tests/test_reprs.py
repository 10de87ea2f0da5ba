import pytest

import transport
from transport import Catalog, Column, Report, Stream

ODD = "<script>$1 and $2\x1b[2J"


@pytest.mark.parametrize(
    "shown",
    [
        Catalog([Stream(ODD, (Column(ODD, ODD),), key=(ODD,))]),
        Stream(ODD, (Column(ODD, ODD),)),
        Report(1, 1, 0.5, {ODD: 1}, [ODD], [{"plugin": ODD, "columns": {ODD: {"rule": ODD}}}]),
    ],
    ids=type,
)
def test_names_stay_text(shown):
    assert "&lt;script&gt;" in shown._repr_html_()
    assert "<script>" not in shown._repr_html_()
    assert "$1 and $" not in shown._repr_html_()
    assert "\x1b" not in repr(shown)


def test_a_large_catalog_is_cut_and_says_so():
    columns = tuple(Column(f"c{n}", "text") for n in range(500))
    text = repr(Catalog(Stream(f"s{n}", columns, rows=1200) for n in range(2000)))
    assert text.startswith("Catalog of 2,000 streams, of which the first 100")
    assert "~1,200" in text
    assert text.endswith("and 488 more")


def test_a_reader_shows_itself_without_its_source_or_its_password():
    reader = transport.get.reader("postgresql://ana:hunter2-word@127.0.0.1:1/ehr", table="<b>")
    assert "&lt;b&gt;" in reader._repr_html_()
    assert "hunter2" not in repr(reader) + reader._repr_html_()
