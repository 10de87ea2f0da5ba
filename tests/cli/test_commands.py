import json
import subprocess
import sys

import pytest

import transport
from transport.cli.main import main


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capfd.readouterr()

    return run


def test_demo(cli):
    code, out, _ = cli("demo")
    assert code == 0
    assert "9007199254740993  34   02134" in out
    assert "Patient" not in out


def test_plugin_commands(cli, plugin_file, people_csv, transport_home):
    assert cli("plugin-add", "demo", plugin_file)[:2] == (0, "Added demo@autoincrement\n")
    assert (transport_home / "plugins/code/demo.py").read_text() == plugin_file.read_text()
    assert "Numbers the rows." in cli("plugin-list")[1]
    code, out, _ = cli("plugin-test", "demo.autoincrement", "--data", people_csv)
    assert code == 0
    for fact in ("add_id", '"demo@autoincrement"', "column='_id'", "added column _id", "02134"):
        assert fact in out
    assert cli("plugin-remove", "demo")[0] == 0
    assert cli("plugin-test", "demo.autoincrement")[0] == 1


@pytest.mark.parametrize(("code", "message"), [("x = (", "SyntaxError"), ("x = 1", "no plugin")])
def test_a_bad_plugin_file_is_not_stored(cli, plugin_file, transport_home, code, message):
    plugin_file.write_text(code)
    status, _, err = cli("plugin-add", "demo", plugin_file)
    assert status == 1
    assert message in err
    assert not (transport_home / "plugins").exists()


def test_connection_commands(cli, tmp_path, people_csv):
    auth = tmp_path / "auth.json"
    auth.write_text(json.dumps({"provider": "files", "path": str(people_csv)}))
    assert cli("connection-add", "people", auth)[0] == 0
    assert cli("connection-test", "people")[0] == 0
    people_csv.unlink()
    assert cli("connection-test", "people")[0] == 1
    auth.write_text(json.dumps({"url": "postgresql://ana:hunter2@db/ehr"}))
    assert cli("connection-add", "ehr", auth)[0] == 0
    listing = cli("connection-list")[1]
    assert "ana:***@db/ehr" in listing
    assert cli("connection-remove", "ehr")[0] == 0
    assert "ehr" not in cli("connection-list")[1]
    auth.write_text(json.dumps({"provider": "postgresql", "pasword": "hunter2"}))
    assert "Did you mean 'password'" in cli("connection-add", "ehr", auth)[2]


def test_read_copy_and_catalog(cli, people_csv, tmp_path):
    database = tmp_path / "t.db"
    assert cli("copy", people_csv, database, "--to-table", "p")[0] == 0
    assert cli("copy", people_csv, database, "--to-table", "p")[0] == 1
    out = cli(
        "read", database, "--table", "p", "--columns", "zip,age", "--limit", 1, "--output", "jsonl"
    )[1]
    assert json.loads(out) == {"zip": "02134", "age": 34}
    (copied := tmp_path / "copy.csv").write_text(cli("read", database, "--output", "csv")[1])
    assert transport.get.reader(copied).read().equals(transport.get.reader(people_csv).read())
    assert "p       age     integer" in cli("catalog", database)[1]


def test_errors_are_short_and_on_stderr(cli):
    code, out, err = cli("read", "absent.csv")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "absent.csv" in err
    assert cli("read")[0] == 2


def test_every_provider_shows_its_settings_and_a_template(cli):
    for name in transport.supported()["provider"]:
        code, out, _ = cli("providers", name)
        assert code == 0
        assert json.loads(out.partition("Auth file\n")[2])["provider"] == name


@pytest.mark.parametrize("output", ["table", "csv"])
def test_a_closed_pipe_ends_quietly(tmp_path, output):
    (path := tmp_path / "long.csv").write_text("n\n" + "123456789\n" * 100_000)
    command = [sys.executable, "-m", "transport", "read", path, "--output", output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
