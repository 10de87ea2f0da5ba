"""Delimited text as people save it gives the clean file's table, or an error that says why not."""

import gzip

import pyarrow as pa
import pytest

from tests.support.text_documents import read, written
from transport.errors import DataError, SettingsError

pytestmark = pytest.mark.usefixtures("any_block_size")
CLEAN = "zip,name,dose\n00501,Ann,1.5\n12345,Bo Li,2\n00002,,3.25\n"
COLUMNS = {"zip": ["00501", "12345", "00002"], "name": ["Ann", "Bo Li", None]}
COLUMNS["dose"] = [1.5, 2.0, 3.25]
HEADER, _, ROWS = CLEAN.partition("\n")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "BOM": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "unusual sep line": "sep=~\r\n" + CLEAN.replace(",", "~"),
    "space after separators": CLEAN.replace(",", ", "),
    "space before quotes": CLEAN.replace(",", ", ").replace("Ann", '"Ann"'),
    "no space before quotes": CLEAN.replace(",", ", ").replace(" Ann", '"Ann"'),
    "spaces round bars": CLEAN.replace(",", " | "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("2\n", "2\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("2\n", "2\n   \n") + " \n",
    "bare separators at the end": CLEAN + ",,\n" * 20 + "\n",
    "DOS end of file": CLEAN + "\x1a",
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends each row": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "separator ends the header": HEADER + ",\n" + ROWS,
    "empty columns at both sides": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces round names and numbers": " zip ,name , dose\n" + ROWS.replace("1.5", " 1.5 "),
    "title": "Doses\n" + CLEAN,
    "title with a comma": "Doses, by patient\n\n" + CLEAN,
    "title with a stray quote": '"Doses\n' + CLEAN,
    "padded title": "Doses,,\n,,\n" + CLEAN,
    "export lines": "# exported 2024-01-31\nSite:,North,\nRows:,3\n\n" + CLEAN,
    "more titles than rows": "a b\nc d\ne f\ng h\ni j\nk l\n" + CLEAN,
    "German Excel": "\ufeffDosen, Januar;;\r\n;;\r\n" + GERMAN.replace("\n", "\r\n") + ";;\r\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_as_the_clean_file(text):
    result = read(text, "T.CSV")
    assert (result.columns, result.warnings) == (COLUMNS, [])


def test_notes_record_the_layout():
    notes = " ".join(read(SAME["German Excel"]).notes)
    assert "';'" in notes
    assert "2 title line(s)" in notes
    assert "decimal mark is ','" in notes
    assert read("a,b\n1,x\n").notes == []


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a\n1\n\n3\n\n\n", {"a": [1, None, 3]}),
        ("a\r\n\r\nx\r\n", {"a": [None, "x"]}),
        ("price\n1,50\n2,75\n", {"price": [1.5, 2.75]}),
        ("note\nleft; right\nplain\nmore\n", {"note": ["left; right", "plain", "more"]}),
        ("a,a,a_2,\n1,2,3,4\n", {"a": [1], "a_3": [2], "a_2": [3], "column_4": [4]}),
        (",a\n0,x\n1,y\n", {"column_1": [0, 1], "a": ["x", "y"]}),
        ("a,b,\nx,y,\np,q,r\n", {"a": ["x", "p"], "b": ["y", "q"], "column_3": [None, "r"]}),
        ("2023,2024\n1,2\n", {"2023": [1], "2024": [2]}),
        ("Births\nland,2023\nDE,2\nFR,3\n", {"land": ["DE", "FR"], "2023": [2, 3]}),
        ("Staff list\nname,city\nAnn,Oslo\n", {"name": ["Ann"], "city": ["Oslo"]}),
        ("Staff\nname,city\nAnn,Oslo\n", {"name": ["Ann"], "city": ["Oslo"]}),
        ("Doses, north\nid,n\n1,2\n", {"id": [1], "n": [2]}),
        ("Title;;\na;b;c\n", {"a": [], "b": [], "c": []}),
        ("a,b\n", {"a": [], "b": []}),
        ("a;b", {"a": [], "b": []}),
        ("", {}),
        ("a,b\n#1,x\n# 2,y\n", {"a": ["#1", "# 2"], "b": ["x", "y"]}),
        ("#,b\n1,x\n", {"#": [1], "b": ["x"]}),
        ("a,b\n1,x\n,\n2,y\n", {"a": [1, None, 2], "b": ["x", None, "y"]}),
        ("a,b\n1,x;y;z\n2,p;q;r\n", {"a": [1, 2], "b": ["x;y;z", "p;q;r"]}),
        ('"a;b","c\nd"\n1,2\n', {"a;b": [1], "c\nd": [2]}),
        ('a,b\n5" nail,1\n"Big" box,2\n', {"a": ['5" nail', '"Big" box'], "b": [1, 2]}),
        ('a,b\n"say "hi" now",1\n"x,y",2\n', {"a": ['"say "hi" now"', "x,y"], "b": [1, 2]}),
        ('a,b\n"x\r\ny\rz",1\n"\0""",2\n', {"a": ["x\r\ny\rz", '\0"'], "b": [1, 2]}),
        ("a,b\n\ufeffx,1\n\ufeffy,2\n", {"a": ["\ufeffx", "\ufeffy"], "b": [1, 2]}),
        ('a, b\n1, "x, y"\n', {"a": [1], "b": ["x, y"]}),
    ],
)
def test_shapes(text, columns):
    result = read(text)
    assert (result.columns, result.warnings) == (columns, [])


@pytest.mark.parametrize(
    ("text", "rows", "named"),
    [
        (CLEAN + "Total,,6.75\n", 4, "ine 5 of 't.csv'"),
        ("id,dose\n1,1.5\n2,2.5\nTotal,4\n", 3, "ine 4 of 't.csv'"),
        ("weight,height\nkg,cm\n70,180\n60,170\n", 3, "line 2 of 't.csv'"),
        ('Title\n\nnote,n\n"a\nb",1\n\nc,2\nd,oops\ne,3\n', 4, "line 8 of 't.csv'"),
        ("1,Ann,2.5\n2,Bo,3.5\n", 1, "header=False"),
    ],
)
def test_odd_rows_are_kept_with_a_warning(text, rows, named):
    result = read(text)
    assert len(result.table) == rows
    assert result.warnings
    assert all(named in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "Line 3 .* 1 field.*bad_rows='pad'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* 3 field.*bad_rows='skip'"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 .* 3 field"),
        ("a,b\n1,2,\n3,4,\n" + "5,6,\n" * 200 + "7,8,9\n", "Line 204 .* 3 field"),
        ('a,b\r\n"x\r\ny",2\r\n\r\n3\r\n', "Line 5 "),
        ("name\nSmith, John\nDoe, Jane\n", "Line 2 .*Quote any value"),
        (CLEAN + "3 rows selected\n", "Line 5 .*skip_footer="),
        ('a,b\n1,2\n3,"four\n5,6\n', "Line 3 .*never closed"),
        ('a,b\n1,"two\n3,"four"\n5,6\n', "Line 2 .*never closed"),
        ('a,"b\n1,2\n', "Line 1 .*never closed"),
        ("a,b\n1,x\n2,café\n".encode("cp1252"), "Line 3 .*encoding="),
        (("a,b\n" + "1,x\n" * 20_000 + "2,café\n").encode("cp1252"), "Line 20002 .*encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors_name_the_line(content, message, monkeypatch):
    if len(content) > 5_000:
        monkeypatch.undo()
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_cut_off_gzip_file():
    with pytest.raises(DataError, match=r"cut off or damaged at line \d"):
        read(gzip.compress(CLEAN.encode())[:-12], "t.csv.gz")


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (CLEAN.replace(",", "~"), {"delimiter": "~"}),
        (CLEAN.replace(",", "\t"), {"delimiter": "\\t"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (("Café\n" + CLEAN).encode("cp1252"), {"encoding": "cp1252"}),
        ("x,y,z\r\n1,2,3\r\n" + CLEAN, {"skip_rows": 2}),
        ("x,y,z\n" + CLEAN, {"header": 1}),
        (ROWS, {"header": ["zip", "name", "dose"]}),
        (CLEAN, {"header": ["zip", "name", "dose"], "skip_rows": 1}),
        (CLEAN + "\nTotal,,6.75\n\n3 rows\n,,\n", {"skip_footer": 2}),
        (
            "a,b,c,d,e\n" + "".join(f"x,{line},y\n" for line in CLEAN.splitlines()) + "end\n",
            {"cell_range": "B2:D5"},
        ),
    ],
)
def test_settings_override(content, settings):
    result = read(content, **settings)
    assert (result.columns, result.warnings) == (COLUMNS, [])


@pytest.mark.parametrize("header", [False, None])
def test_no_header(header):
    assert read("1,x\n2,y\n", header=header).columns == {"column_1": [1, 2], "column_2": ["x", "y"]}


def test_skipping_past_the_end():
    with pytest.raises(SettingsError, match="fewer lines than skip_rows="):
        read(CLEAN, skip_rows=9)


def test_a_wrong_number_of_names():
    with pytest.raises(SettingsError, match="2 names, and the rows have 3"):
        read(ROWS, header=["a", "b"])


def test_bad_rows():
    text = "a,b\n1,2\n3\n4,5,6\n7,8\n"
    result = read(text, bad_rows="skip")
    assert result.columns == {"a": [1, 7], "b": [2, 8]}
    [warning] = result.warnings
    assert "2 malformed row(s): line 3 of 't.csv', line 4 of 't.csv'" in warning
    assert read("a,b\n1,2\n3\n", bad_rows="pad").columns == {"a": [1, 3], "b": [2, None]}
    with pytest.raises(DataError, match="Line 4"):
        read(text, bad_rows="pad")


@pytest.mark.parametrize(
    "title",
    [
        "Weights report\n",
        'Weights report\n""\n',
        "Patient weights\n\n",
        "# Exported 2024-01-05\n",
        "Weights\r\nExported: 5 January\r\n\r\n",
    ],
)
def test_a_title_above_one_column_of_numbers_is_skipped(title):
    result = read(f"{title}weight\n1.5\n\nNA\n2\n")
    assert result.columns == {"weight": [1.5, None, None, 2.0]}
    assert any("title" in note for note in result.notes)
    assert not result.warnings


@pytest.mark.parametrize(
    "name", ["Body weight\n", "weight\n\n", "# of visits\n", "Report number\n"]
)
def test_a_word_under_a_lone_name_is_a_value(name):
    result = read(f"{name}unknown\n1\n2\n")
    assert result.columns[name.strip()][-3:] == ["unknown", "1", "2"]


def test_a_title_above_one_column_of_text_draws_a_warning():
    content = "Patient list\n\nname\nAnn\nBo\n"
    [warning] = read(content).warnings
    assert "skip_rows=2" in warning
    assert read(content, skip_rows=2).columns == {"name": ["Ann", "Bo"]}
    assert not read(content, skip_rows=0).warnings
    assert not read("Patient name\n\nAnn\nBo\n").warnings
    assert not read("Pathology report\nnormal\nbenign\n").warnings


def test_a_lone_name_that_we_wrote_is_never_a_title():
    columns = {"Lab report": [None, "none", "1", "2"]}
    assert read(written(pa.table(columns))).columns == columns


def test_a_totals_row_with_a_remark_draws_a_warning():
    [warning] = read("a,b\nx,1\ny,2\nTotal (2 rows),3\n").warnings
    assert "Line 4" in warning


@pytest.mark.parametrize("header", ["Q1: age,Q2: score", "#id,score"])
def test_names_that_look_like_remarks_stay_the_header_above_a_row_of_words(header):
    result = read(f"{header}\nunknown,refused\n34,5\n41,6\n")
    assert result.table.column_names == header.split(",")
    assert len(result.table) == 3


def test_a_first_row_that_types_names_is_the_header():
    result = read("Name:,b\nn,m\n1,2\n", types={"b": "text"})
    assert result.columns == {"Name:": ["n", "1"], "b": ["m", "2"]}
