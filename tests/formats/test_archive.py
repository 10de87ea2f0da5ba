import zipfile

import pytest

import transport
from transport.formats import archive


def zipped(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in members.items():
            package.writestr(name, content)
    return transport.get.reader(tmp_path / "export.zip")


def test_members_are_streams(tmp_path):
    writer = transport.get.writer(tmp_path / "book.xlsx")
    with writer.transaction():
        writer.write({"id": 4}, table="a")
        writer.write({"id": 5}, table="b")
    members = {"people.csv": "id\n1\n", "in/visits.csv": "id\n2\n", "in/visits.jsonl": '{"id":3}'}
    reader = zipped(tmp_path, members | {"book.xlsx": (tmp_path / "book.xlsx").read_bytes()})
    assert {name: frame["id"][0] for name, frame in reader.read_all().items()} == {
        "people": 1,
        "in/visits.csv": 2,
        "in/visits.jsonl": 3,
        "book/a": 4,
        "book/b": 5,
    }
    with pytest.raises(transport.SettingsError, match="table="):
        reader.read()
    with pytest.raises(transport.NotFoundError, match="Did you mean 'people'"):
        reader.read("peple")


def test_the_only_data_member_needs_no_name(tmp_path):
    reader = zipped(
        tmp_path, {"t.csv": "zip\n00501\n", "__MACOSX/._t.csv": "x", "README.txt": "Hi"}
    )
    assert reader.read()["zip"].tolist() == ["00501"]


def test_a_member_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "FREE_BYTES", 1000)
    with pytest.raises(transport.DataError, match="limit of 200 times"):
        zipped(tmp_path, {"t.csv": "0\n" * 500_000}).read()


def test_a_cut_off_archive_is_an_error(tmp_path):
    reader = zipped(tmp_path, {"t.csv": "id\n1\n"})
    (tmp_path / "export.zip").write_bytes((tmp_path / "export.zip").read_bytes()[:-10])
    with pytest.raises(transport.DataError, match="cut off"):
        reader.read()
