import json
import multiprocessing
import stat
import traceback

import pytest

import transport
from transport import NotFoundError, SettingsError, connections, documents
from transport.plugins import registry

SECRET = "s3cr3t p@ss/word%"


def test_arguments_override_the_auth_file_which_overrides_the_label(tmp_path, people_csv):
    connections.add("people", {"provider": "file", "path": str(people_csv), "limit": 1})
    (auth := tmp_path / "auth.yml").write_text("limit: 2\n")
    assert len(transport.get.reader("people").read()) == 1
    assert len(transport.get.reader(label="people", auth_file=auth).read()) == 2
    assert len(transport.get.reader(label="people", auth_file=auth, limit=3).read()) == 3


def test_plugins_accumulate(tmp_path, people_csv, plugin_file):
    def numbered(column):
        return [{"use": "demo@autoincrement", "column": column}]

    registry.add("demo", plugin_file)
    connections.add("people", {"path": str(people_csv), "plugins": numbered("a")})
    (auth := tmp_path / "auth.json").write_text(json.dumps({"plugins": numbered("b")}))
    given = {"label": "people", "auth_file": auth, "plugins": numbered("c")}
    assert list(transport.get.reader(**given).read(plugins=numbered("d")))[3:] == list("abcd")
    assert list(transport.get.reader(**given, saved_plugins=False).read())[3:] == ["c"]


def test_a_data_transport_registry_opens_and_keeps_its_strings(transport_home, tmp_path):
    database = str(tmp_path / "t.db")
    saved = {"provider": "sqlite3", "database": database, "table": "t", "context": "read"}
    registry_file = transport_home / "transport-registry.json"
    transport_home.mkdir()
    registry_file.write_text(
        json.dumps({"email": "a@example.org", "version": "2.2", "default": saved})
    )
    transport.get.writer().write({"id": [1]})
    assert transport.get.reader().read()["id"].tolist() == [1]
    connections.add("other", saved)
    assert json.loads(registry_file.read_text()).keys() == {"email", "version", "default", "other"}


def test_references_are_stored_unresolved(transport_home, tmp_path, people_csv, monkeypatch):
    connections.add("people", {"path": "${FOLDER}/${file:" + str(tmp_path / "name") + "}"})
    (tmp_path / "name").write_text("people.csv\n")
    with pytest.raises(SettingsError, match="FOLDER"):
        transport.get.reader("people")
    monkeypatch.setenv("FOLDER", str(tmp_path))
    assert len(transport.get.reader("people").read()) == 3
    assert "${FOLDER}" in (transport_home / "transport-registry.json").read_text()
    assert documents.resolve("$${FOLDER} $x") == "${FOLDER} $x"


def test_yaml_keeps_codes_and_passwords_as_typed(tmp_path):
    (path := tmp_path / "a.yaml").write_text(
        "{a: 007, b: no, c: 1.10, d: 12:30, e: 5, f: 0.5, g: true}"
    )
    assert list(documents.load(path).values()) == ["007", "no", "1.10", "12:30", 5, 0.5, True]


@pytest.mark.parametrize("name", ["a.json", "a.yml"])
def test_a_broken_auth_file_is_not_quoted(tmp_path, name):
    (path := tmp_path / name).write_text(f'{{\n"password": "{SECRET}" ]')
    with pytest.raises(SettingsError, match="line 2") as raised:
        transport.get.reader(auth_file=path)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_mistakes_suggest_the_nearest_name(people_csv):
    connections.add("people", {"path": str(people_csv)})
    with pytest.raises(NotFoundError, match="Did you mean 'people'"):
        transport.get.reader(label="poeple")
    with pytest.raises(SettingsError, match="Did you mean 'delimiter'"):
        transport.get.reader(people_csv, delimeter=";")
    with pytest.raises(SettingsError, match="Did you mean 'columns'"):
        transport.get.reader(people_csv).read(colums=["age"])
    with pytest.raises(SettingsError, match="Did you mean 'sqlite'"):
        transport.get.reader(provider="sqlight")


def test_a_secret_that_a_plugin_echoes_stays_out_of_the_whole_chain(people_csv):
    def echo(frame, key):
        try:
            raise ValueError(key)
        except ValueError as error:
            raise RuntimeError("outer") from error

    with pytest.raises(transport.PluginError) as raised:
        transport.get.reader(people_csv, plugins=[{"use": echo, "key": SECRET}]).read()
    shown = "".join(traceback.format_exception(raised.value))
    assert SECRET not in shown
    assert "in echo" in shown


def test_a_team_shares_connections_and_plugins(tmp_path, people_csv, plugin_file, monkeypatch):
    monkeypatch.setenv("DATA_TRANSPORT_SHARED_PATH", str(tmp_path / "team"))
    registry.add("team", plugin_file, shared=True)
    connections.add(
        "people", {"path": str(people_csv), "plugins": "team@autoincrement"}, shared=True
    )
    connections.add("db", {"provider": "postgresql", "password": "${PASSWORD}"}, shared=True)
    monkeypatch.setenv("DATA_TRANSPORT_REGISTRY_PATH", str(tmp_path / "colleague"))
    assert "_id" in transport.get.reader("people").read()
    assert stat.S_IMODE((tmp_path / "team/transport-registry.json").stat().st_mode) == 0o644
    connections.add("people", {"path": str(people_csv)})
    assert "_id" not in transport.get.reader("people").read()


@pytest.mark.parametrize(
    "settings",
    [
        {"password": "plain"},
        {"url": "postgresql://ana:plain@db/ehr"},
        {"url": "https://example.org/?api_key=plain"},
        {"headers": {"Authorization": "Bearer plain"}},
        {"auth": {"type": "api_key", "name": "k", "value": "plain"}},
        {"plugins": [{"use": "pseudonymize", "key": "plain"}]},
    ],
)
def test_a_shared_connection_holds_no_plain_secret(tmp_path, monkeypatch, settings):
    monkeypatch.setenv("DATA_TRANSPORT_SHARED_PATH", str(tmp_path / "team"))
    with pytest.raises(SettingsError, match="only as references"):
        connections.add("db", settings, shared=True)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_twenty_processes_lose_nothing_and_files_are_private(transport_home, plugin_file):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(20)

    def add(number):
        barrier.wait()
        connections.add(f"label{number}", {"path": "a.csv"})
        registry.add(f"alias{number}", plugin_file)

    processes = [context.Process(target=add, args=[number]) for number in range(20)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert len(connections.saved()) == len(registry.aliases()) == 20
    for path in [transport_home, *transport_home.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


def test_an_argument_overrides_a_saved_setting_under_another_spelling(tmp_path):
    (tmp_path / "auth.yaml").write_text("provider: postgresql\nhost: 127.0.0.1\nusername: ana\n")
    reader = transport.get.reader(auth_file=tmp_path / "auth.yaml", user="ben")
    assert reader.endpoint.options.username == "ben"


def test_a_team_that_may_write_to_its_folder_may_write_to_what_is_made_there(tmp_path, monkeypatch):
    tmp_path.chmod(0o2770)
    monkeypatch.setenv("DATA_TRANSPORT_SHARED_PATH", str(tmp_path))
    connections.add("ehr", {"path": "ehr.csv"}, shared=True)
    assert {path.stat().st_mode & 0o022 for path in tmp_path.rglob("*")} == {0o020}


@pytest.mark.parametrize(
    ("location", "settings", "advice"),
    [
        ("her", {}, "Did you mean 'ehr'"),
        ("ehr.yaml", {}, "auth_file="),
        ("visits.csv", {"sep": ";"}, "Did you mean 'delimiter'"),
    ],
)
def test_a_common_slip_gets_its_remedy(location, settings, advice):
    connections.add("ehr", {"path": "ehr.csv"})
    with pytest.raises(transport.TransportError, match=advice):
        transport.get.reader(location, **settings)
