import json
import traceback

import pytest

import transport
from transport import connections


@pytest.mark.parametrize("password", ["hun/ter2", "hun ter2", "h@n/ter2", "hun?ter2", "h/n?ter2"])
@pytest.mark.parametrize("scheme", ["http", "ftp", "postgresql"])
def test_a_password_typed_into_a_url_unescaped_is_never_shown(scheme, password):
    url = f"{scheme}://ana:{password}@127.0.0.1:1/data.csv"
    connections.add("typed", {"url": url})
    assert "ter2" not in connections.find("typed").place
    try:
        shown = repr(transport.get.reader(url))
    except transport.TransportError as error:
        shown = str(error)
    assert "ter2" not in shown
    assert "hun" not in shown


def test_a_port_before_an_at_sign_is_not_a_password():
    assert "127.0.0.1:1/@ana/data.csv" in repr(
        transport.get.reader("http://127.0.0.1:1/@ana/data.csv")
    )


def test_a_connection_string_taken_for_a_path_is_not_shown():
    with pytest.raises(transport.TransportError) as raised:
        transport.get.reader("dbname=ehr password=hunter2").read()
    assert "hunter2" not in str(raised.value)


def test_a_key_given_as_bytes_is_not_shown(tmp_path):
    key = b"hunter2\xff"
    plugin = {"use": lambda frame, key: int(key), "key": key}
    with pytest.raises(transport.PluginError) as raised:
        transport.get.writer(tmp_path / "out.csv").write({"id": 1}, plugins=[plugin])
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "secret",
    [
        {"headers": {"X-Key": "hunter2"}},
        {"params": {"key": "hunter2"}},
        {"auth": ["ana", "hunter2"]},
        {"auth": {"type": "bearer", "token": "hun$${ter}2"}},
    ],
)
def test_a_shared_connection_takes_no_literal_secret(tmp_path, monkeypatch, secret):
    monkeypatch.setenv("DATA_TRANSPORT_SHARED_PATH", str(tmp_path))
    with pytest.raises(transport.SettingsError, match="only as references"):
        connections.add("api", {"url": "http://127.0.0.1:1/", **secret}, shared=True)


@pytest.mark.parametrize("name", ["auth.json", "auth.yaml"])
def test_a_second_list_of_plugins_never_replaces_the_first(tmp_path, name):
    mask = json.dumps([{"use": "drop", "columns": "ssn"}])
    (tmp_path / name).write_text(f'{{"path": "a.csv", "plugins": {mask}, "plugins": []}}')
    with pytest.raises(transport.SettingsError, match="'plugins' is given twice"):
        transport.get.reader(auth_file=tmp_path / name)
