from urllib.parse import quote

import pandas as pd
import pytest

import transport
from tests.support.file_servers import PASSWORD, USER
from transport.providers.files.remote import Remote
from transport.testing import Conformance, Store

SERVERS = ["nextcloud", "sftp", pytest.param("s3", marks=pytest.mark.slow)]


@pytest.fixture(params=SERVERS)
def at(request):
    """Gives the settings for a name on each server."""
    settings = request.getfixturevalue(f"{request.param}_settings")
    if request.param == "sftp":
        return lambda name: settings | {"path": settings["path"] + name}
    return lambda name: settings | {"file": name}


def ids(settings, **read):
    return transport.get.reader(**settings).read(**read)["id"].tolist()


@pytest.mark.slow
class TestRemoteParquet(Conformance):
    @pytest.fixture
    def store(self, at):
        return Store(at("t.parquet"))


@pytest.mark.parametrize("name", ["größe 1+[a] 50%.csv", "t.jsonl.gz", "t.xlsx"])
def test_appending_keeps_the_stored_rows(at, name):
    writer = transport.get.writer(**at(name))
    writer.write({"id": 1, "zip": "00501"})
    writer.write({"zip": "00502", "id": 2})
    frame = transport.get.reader(**at(name)).read()
    assert frame.to_dict("list") == {"id": [1, 2], "zip": ["00501", "00502"]}


def test_partitions_folders_and_globs(at):
    frame = pd.DataFrame({"id": [1, 2, 3], "site": ["a/b", "a/b", "c d"]})
    writer = transport.get.writer(**at("visits/"), partition_by="site")
    writer.write(frame)
    pd.testing.assert_frame_equal(transport.get.reader(**at("visits")).read(), frame)
    assert ids(at("visits/*/*.parquet"), filters=[("site", "==", "c d")]) == [3]
    writer.write(frame[:1], if_exists="replace")
    assert ids(at("visits/")) == [1]
    assert [stream.name for stream in transport.get.reader(**at("")).discover()] == ["visits"]


def test_a_missing_file_is_named(at):
    with pytest.raises(transport.NotFoundError, match="absent.csv"):
        ids(at("absent.csv"))


def test_a_file_that_changes_during_an_append_is_not_overwritten(at, monkeypatch):
    transport.get.writer(**at("t.csv")).write({"id": 1})
    creating = Remote.creating

    def after_another_writer(self, path, like):
        monkeypatch.setattr(Remote, "creating", creating)
        transport.get.writer(**at("t.csv")).write({"id": 22}, if_exists="append")
        return creating(self, path, like)

    monkeypatch.setattr(Remote, "creating", after_another_writer)
    with pytest.raises(transport.StoreError, match="Another writer changed"):
        transport.get.writer(**at("t.csv")).write({"id": 3}, if_exists="append")
    assert ids(at("t.csv")) == [1, 22]


def test_an_interrupted_upload_leaves_the_old_file(nextcloud_settings, webdav_server, monkeypatch):
    settings = nextcloud_settings | {"file": "t.csv"}
    transport.get.writer(**settings).write({"id": 1})

    def cut_off(self, local, path):
        self.pipe_file(path, b"id\n2")
        raise ConnectionResetError("the link dropped")

    monkeypatch.setattr("webdav4.fsspec.WebdavFileSystem.put_file", cut_off)
    with pytest.raises(transport.StoreError, match="the link dropped"):
        transport.get.writer(**settings).write({"id": 222}, if_exists="replace")
    assert [path.name for path in (webdav_server.root / settings["folder"]).iterdir()] == ["t.csv"]
    assert ids(settings) == [1]


def test_a_refused_password_is_neither_a_missing_file_nor_shown(nextcloud_settings):
    settings = nextcloud_settings | {"file": "t.csv", "token": "not-the-password"}
    with pytest.raises(transport.StoreError, match="401") as caught:
        ids(settings)
    assert "not-the-password" not in str(caught.value)


def test_a_webdav_url_may_hold_the_password(webdav_server):
    account = f"{USER}:{quote(PASSWORD, safe='')}"
    url = f"webdav://{account}@127.0.0.1:{webdav_server.port}/remote.php/dav/files/{USER}/url/t.csv"
    transport.get.writer(url).write({"id": 7})
    assert (webdav_server.root / "url" / "t.csv").read_text().split() == ["id", "7"]
    assert transport.get.reader(url).read()["id"].tolist() == [7]
    assert "4711" not in repr(transport.get.reader(url))


def test_an_sftp_server_must_be_known(sftp_settings, sftp_server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = sftp_settings | {"path": sftp_settings["path"] + "t.csv"}
    for host_key in (None, "SHA256:another"):
        with pytest.raises(transport.StoreError, match="host_key="):
            transport.get.writer(**settings | {"host_key": host_key}).write({"id": 1})
    key = sftp_server.key
    (tmp_path / ".ssh").mkdir()
    line = f"[127.0.0.1]:{sftp_server.port} {key.get_name()} {key.get_base64()}\n"
    (tmp_path / ".ssh" / "known_hosts").write_text(line)
    transport.get.writer(**settings | {"host_key": None}).write({"id": 1})
    assert ids(settings) == [1]


@pytest.mark.slow
def test_an_s3_url_takes_fsspecs_arguments(s3_settings):
    transport.get.writer(**s3_settings, file="t.parquet").write({"id": 1})
    options = {
        "key": "dummy-key",
        "secret": "dummy-secret",
        "endpoint_url": s3_settings["endpoint_url"],
    }
    options["client_kwargs"] = {"region_name": "us-east-1"}
    assert ids({"path": f"s3://{s3_settings['bucket']}/t.parquet", "storage_options": options}) == [
        1
    ]


def test_any_fsspec_file_system_serves(tmp_path):
    url = f"memory://{tmp_path.name}/t.csv"
    writer = transport.get.writer(url)
    writer.write({"id": 1})
    writer.write({"id": 2})
    assert ids({"path": url}) == [1, 2]


@pytest.mark.slow
def test_an_interrupted_s3_upload_leaves_the_old_object(s3_settings, monkeypatch):
    from s3fs import S3FileSystem

    settings = s3_settings | {"file": "t.csv"}
    transport.get.writer(**settings).write({"id": 1})
    put_file, call = S3FileSystem._put_file, S3FileSystem._call_s3

    async def in_small_parts(self, local, path):
        await put_file(self, local, path, chunksize=4)

    async def dropping(self, method, *arguments, **named):
        if named.get("PartNumber") == 2:
            raise ConnectionResetError("the link dropped")
        return await call(self, method, *arguments, **named)

    monkeypatch.setattr(S3FileSystem, "_put_file", in_small_parts)
    monkeypatch.setattr(S3FileSystem, "_call_s3", dropping)
    with pytest.raises(transport.StoreError, match="the link dropped"):
        transport.get.writer(**settings).write({"id": range(10)}, if_exists="replace")
    assert ids(settings) == [1]
