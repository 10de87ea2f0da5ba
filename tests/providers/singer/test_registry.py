import json
import zipfile

import pytest

import transport
from tests.support.singer import record, schema, state
from transport.cli.main import main
from transport.providers.singer import connectors
from transport.providers.singer.properties import profile_of

ROWS = [schema(id="integer", o="object"), record(id=1, o={"a": 2}), state(n=1)]


@pytest.fixture
def wheel(tmp_path):
    """Packs a scripted connector, so that installing it needs no index and no build."""

    def make(package, scripted, *programs):
        stem, script = f"{package.replace('-', '_')}-1.2", str(scripted.folder / "connector.py")
        files = {
            "run_it.py": f"import runpy\ndef main(): runpy.run_path({script!r})",
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{stem}.dist-info/entry_points.txt": "[console_scripts]\n"
            + "".join(f"{program} = run_it:main\n" for program in programs),
            f"{stem}.dist-info/RECORD": "",
        }
        with zipfile.ZipFile(path := tmp_path / f"{stem}-py3-none-any.whl", "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return path

    return make


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        return printed

    return run


def test_a_tap_is_added_tested_read_and_removed(command, wheel, scripted_tap, transport_home):
    tap = scripted_tap(*ROWS, usage="--catalog --properties")
    assert "tap-x 1.2" in command("connector-add", "crm", wheel("tap-x", tap, "tap-x", "helper"))
    assert "tap-x" in command("connector-list")
    checks = command("connector-test", "crm")
    assert checks.count("pass ") == 5
    assert "--catalog and --properties" in checks
    assert transport.get.reader("crm").read()["id"].tolist() == [1]
    stored = [path for path in transport_home.rglob("*") if not path.is_symlink()]
    assert not [path for path in stored if path.stat().st_mode & 0o077]
    assert "--replace" in command("connector-add", "crm", "anything", status=1)
    command("connector-remove", "crm")
    assert not list((transport_home / "connectors").iterdir())


def test_flags_override_the_entry_which_overrides_the_profile(
    command, wheel, scripted_tap, tmp_path
):
    tap = scripted_tap(*ROWS)
    (listed := tmp_path / "r.txt").write_text(
        str(wheel("pipelinewise-tap-mysql", tap, "tap-mysql"))
    )
    (entry := tmp_path / "entry.yaml").write_text(
        "db:\n  default_data_flattening_max_level: 1\n  default_replication_method: INCREMENTAL\n"
    )
    flags = ["--profile", entry, "--default-replication-method", "full_table"]
    command("connector-add", "db", "-r", listed, *flags)
    assert list(transport.get.reader(tap="db").read()) == ["id", "o__a"]
    run = tap.runs[-1]
    assert run["properties"]["streams"][0]["replication_method"] == "FULL_TABLE"
    assert run["config"]["server_id"] > 900_000_000


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--tap-stream-id-pattern", "{{schema}}-{{table_name}}"),
        ("--tap-stream-name-pattern", "orders"),
        ("--tap-catalog-argument", "--streams"),
        ("--default-replication-method", "SOMETIMES"),
        ("--default-data-flattening-max-level", "-1"),
        ("--tap-config-extras", "[1]"),
    ],
)
def test_properties_are_checked_before_any_install(flag, value, command, transport_home):
    said = command("connector-add", "x", "./nothing.whl", flag, value, status=1)
    assert flag[2:].replace("-", "_") in said
    assert not (transport_home / "connectors").exists()


def test_a_failed_install_leaves_nothing(command, wheel, scripted_tap, transport_home, tmp_path):
    tap = scripted_tap(*ROWS)
    broken = tmp_path / "x-1-py3-none-any.whl"
    assert "Check the path" in command("connector-add", "x", broken, status=1)
    broken.touch()
    assert "not added" in command("connector-add", "x", broken, status=1)
    assert "--program" in command("connector-add", "x", wheel("x", tap, "tap-a", "tap-b"), status=1)
    (tap.folder / "connector.py").write_text("import imp")
    assert "--python" in command("connector-add", "x", wheel("y", tap, "tap-y"), status=1)
    assert "cannot name" in command("connector-add", "../x", "y", status=1)
    assert not list((transport_home / "connectors").iterdir())


def test_checks_name_what_a_connector_gets_wrong(
    command, wheel, scripted_tap, scripted_target, tmp_path
):
    (config := tmp_path / "config.json").write_text(json.dumps({"a": 1}))
    command("connector-add", "tap", wheel("tap-x", scripted_tap(*ROWS[::-1]), "tap-x"))
    assert "before its SCHEMA" in command("connector-test", "tap", "--config", config, status=1)
    command("connector-add", "mute", wheel("target-x", scripted_target(end="pass"), "target-x"))
    assert connectors.find("mute").role == "target"
    assert "FAIL  state echo" in command("connector-test", "mute", "--config", config, status=1)


def test_profiles_go_by_package():
    assert profile_of("PipelineWise_tap_snowflake").given() == {
        "tap_stream_id_pattern": "{{database_name}}-{{schema_name}}-{{table_name}}",
        "tap_stream_name_pattern": "{{schema_name}}-{{table_name}}",
        "tap_catalog_argument": "--properties",
        "default_replication_method": "INCREMENTAL",
        "default_data_flattening_max_level": 0,
        "tap_config_extras": {"tables": "{{tables}}"},
    }
    assert profile_of("tap-snowflake").given() == {}
