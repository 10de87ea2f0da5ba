import json
import textwrap
import threading

import pytest

import transport
from tests.support.processes import run_transport
from transport.cli.main import main
from transport.jobs import runner
from transport.jobs.job import Job

KEY = "c1f0a9d27be84356a7e1d09b5f3c8e42"
JOBS = """\
jobs:
  visits:
    source: {location: clinic.db, table: visits}
    target: {location: depot.db, table: visits}
    cursor: at
    plugins:
      - use: pseudonymize
        columns: [mrn]
        key: ${STUDY_KEY}
  events:
    source:
      location: clinic.db
      table: events
    target: depot.db
    cursor: at
"""


@pytest.fixture(autouse=True)
def jobs_file(clinic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STUDY_KEY", KEY)
    (tmp_path / "jobs.yml").write_text(JOBS)
    return tmp_path / "jobs.yml"


@pytest.fixture
def cli(capsys):
    def call(words, code=0):
        with pytest.raises(SystemExit) as ended:
            main(words.split())
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return printed

    return call


def test_run_status_show_and_reset(cli, depot, transport_home):
    assert cli("run jobs.yml").out.count("wrote 3") == 2
    assert "MRN" not in depot.dump()
    assert cli("run jobs.yml --job events").out.startswith("events: Read 0 rows")
    header, _, events, visits = cli("status").out.splitlines()
    assert header.split()[:2] == ["job", "status"]
    assert (events.split()[:2], visits.split()[4:6]) == (["events", "ok"], ["3", "3"])
    bookmark = json.loads(cli("state-show events").out)["targets"][0]["tables"]["events"]
    assert bookmark == {"cursor": "at", "value": "20", "type": "integer"}
    cli("state-reset visits")
    assert "wrote 3" in cli("run jobs.yml --job visits").out
    assert "Did you mean 'visits'" in cli("state-reset visit", 1).err
    assert "Did you mean 'visits'" in cli("run jobs.yml --job visit", 1).err
    assert not any(KEY.encode() in p.read_bytes() for p in transport_home.rglob("*.json"))


def test_state_in_a_target_is_reached_through_the_file(cli, move_machine):
    cli("run jobs.yml")
    move_machine()
    assert "--file" in cli("state-show visits", 1).err
    assert '"value": "20"' in cli("state-show visits --file jobs.yml").out
    cli("state-reset visits --file jobs.yml")
    move_machine()
    assert "wrote 3" in cli("run jobs.yml --job visits").out


def test_one_failure_does_not_stop_the_others_but_shows_in_the_exit_code(jobs_file, clinic, depot):
    clinic.run("drop table visits")
    done = run_transport("run", jobs_file)
    assert done.returncode == 1
    assert done.stderr.startswith("error: visits: ")
    assert depot.rows("events") == clinic.rows("events")


def test_status_shows_a_job_that_could_not_be_made(cli):
    cli("run jobs.yml")
    broken = "jobs:\n  visits:\n    source: a.db\n    target: b.db\n    cursor: [at]\n"
    assert "line 5" in str(runner.run_text(broken).errors["visits"])
    assert "failed" in cli("status").out.splitlines()[-1]


def test_status_shows_the_error(cli, clinic):
    clinic.run("drop table visits")
    cli("run jobs.yml", 1)
    assert "no table 'visits'" in cli("status").out.splitlines()[-1]


def test_a_dry_run_shows_masked_rows_and_changes_nothing(cli, tmp_path, transport_home):
    before = set(tmp_path.iterdir())
    shown = cli("run jobs.yml --dry-run").out
    assert "upsert into 'visits' on id; follow 'at' from the start; plugins pseudonymize" in shown
    assert "what  at" in shown
    assert "MRN" not in shown
    assert set(tmp_path.iterdir()) == before
    assert not transport_home.exists()


def test_a_dry_run_shows_only_new_rows_and_what_would_be_refused(cli, clinic, depot):
    cli("run jobs.yml")
    clinic.insert("events", ("fresh", 20))
    before = depot.dump()
    shown = cli("run jobs.yml --dry-run --job events").out
    assert [line.split() for line in shown.splitlines()[4:]] == [["fresh", "20"]]
    assert "if_exists=" in cli("copy clinic.db depot.db --table events --dry-run", 1).err
    assert depot.dump() == before


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("jobs:", "job:", 1, "Did you mean 'jobs'"),
        ("    cursor: at\n    plugins", "    cursr: at\n    plugins", 5, "Did you mean 'cursor'"),
        ("      table: events", "      tabel: events", 13, "Did you mean 'table'"),
        ("use: pseudonymize", "use: pseudonymise", 7, "Did you mean 'pseudonymize'"),
        ("columns:", "colums:", 8, "Did you mean 'columns'"),
        ("STUDY_KEY", "UNSET_KEY", 9, "Set that environment variable"),
        ("target: depot.db", "target: {provider: sqllite}", 14, "Did you mean 'sqlite'"),
        ("target: depot.db", "target: {location: d.db, if_exists: ad}", 14, "'append'"),
        ("  events:", "  visits:", 10, "given twice"),
        ("    target: depot.db", "\ttarget: depot.db", 14, "not valid YAML"),
    ],
)
def test_a_fault_is_given_with_its_file_and_line(cli, jobs_file, right, wrong, line, message):
    jobs_file.write_text(JOBS.replace(right, wrong))
    said = cli("run jobs.yml", 1).err
    assert f"jobs.yml, line {line}:" in said
    assert message in said
    assert KEY not in said


def test_a_file_as_windows_saves_it_with_anchors(jobs_file, depot):
    text = """\
        shared: &shared
          target: depot.db
          cursor: at
        jobs:
          Événements/1:
            <<: *shared
            source: {location: clinic.db, table: events}
    """
    jobs_file.write_text(textwrap.dedent(text), encoding="utf-8-sig", newline="\r\n")
    assert runner.run_path(jobs_file).reports["Événements/1"].rows_written == 3


def test_a_json_list_of_data_transport(tmp_path, depot):
    target = {"provider": "sqlite", "database": "depot.db", "table": "v", "context": "write"}
    source = {"provider": "sqlite", "database": "clinic.db", "table": "visits", "context": "read"}
    (tmp_path / "etl.json").write_text(
        json.dumps([{"source": source, "target": [target]}], indent="\t")
    )
    assert runner.run_path("etl.json").ok
    assert len(depot.rows("v")) == 3


def test_a_folder_runs_its_job_files_past_a_broken_one(tmp_path):
    (tmp_path / "auth.json").write_text('{"provider": "sqlite", "database": "clinic.db"}')
    (tmp_path / "broken.yaml").write_text("jobs: [")
    results = runner.run_path(tmp_path)
    assert (list(results.reports), list(results.errors)) == (["visits", "events"], ["broken.yaml"])
    (tmp_path / "again.yml").write_text(JOBS)
    with pytest.raises(transport.SettingsError, match="both have a job 'visits'"):
        runner.run_path(tmp_path)


def test_jobs_run_side_by_side_on_request(depot, clinic, monkeypatch):
    both, run = threading.Barrier(2, timeout=60), Job.run
    monkeypatch.setattr(Job, "run", lambda job: (both.wait(), run(job))[1])
    results = runner.run_text(JOBS, parallel=2)
    assert results.ok, repr(results)
    assert depot.rows("events") == clinic.rows("events")


def test_copy_with_a_cursor_and_no_name(cli, clinic, depot):
    cli("copy clinic.db depot.db --table events --cursor at")
    clinic.insert("events", ("b", 20))
    assert "wrote 1" in cli("copy clinic.db depot.db --table events --cursor at").out
    name = cli("status").out.splitlines()[-1].split()[0]
    assert '"cursor": "at"' in cli(f"state-show {name}").out
    assert depot.rows("events") == clinic.rows("events")
