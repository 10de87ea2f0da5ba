import subprocess

import pytest

from tests.support.connectors import installed
from tests.support.pipelinewise import table
from transport import TransportError, TransportWarning, documents, pipelinewise

PASSWORD = "pä$$ ${HOME} word"
# Made by ansible-vault from PASSWORD, under "open sesame".
SEALED = """!vault |
          $ANSIBLE_VAULT;1.1;AES256
          33333431666436663066303134653939333863303537656366366634346631663035643531396531
          3865316333643431316530626239336238383063393239300a303031363237653238383033363965
          61626231646237623264323466636133643538306630393036386533636266306332353032626131
          3766326633326164610a626631643065336530303664326463333232336462666330343937353434
          37346266656230346363363565623461333466373638656264653564313237323439
"""
TAP = """\
id: ehr
type: tap-postgres
target: dwh
db_conn:
  host: 127.0.0.1
  dbname: ehr
  user: ana
  # port: "{{ env_var['NEVER_SET'] }}"
  password: PASSWORD
schemas:
  - source_schema: public
    target_schema: repl
    tables:
      - table_name: visits
        replication_method: FULL_TABLE
        transformations:
"""


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("open sesame\n")
    return tmp_path / "secret"


@pytest.fixture
def job_of(pipelinewise_project):
    """The job, or its error, of a tap file with this password and these further lines."""
    folder = pipelinewise_project(table("visits"))

    def read(password="x", more="", secret=None):
        (folder / "tap_ehr.yml").write_text(TAP.replace("PASSWORD", password.strip()) + more)
        (job,) = pipelinewise.jobs(folder, secret).values()
        return job

    return read


def password_in(job):
    return documents.resolve(job)["source"]["password"]


def test_a_project_has_taps_and_targets(pipelinewise_project, tmp_path):
    assert pipelinewise.is_project(pipelinewise_project(table("visits")))
    assert not pipelinewise.is_project(tmp_path)


def test_a_vault_value_is_opened_and_hidden(job_of, secret):
    assert password_in(job_of(SEALED, secret=secret)) == PASSWORD
    assert PASSWORD not in str(TransportError(f"refused {PASSWORD}"))


def test_a_vault_value_that_does_not_open_is_located(job_of, secret):
    assert "tap_ehr.yml, line 9: this is a vault secret" in str(job_of(SEALED))
    assert "cut off or damaged" in str(job_of(SEALED[:-200], secret=secret))
    assert "not an Ansible Vault" in str(job_of("!vault hunter2", secret=secret))
    secret.write_text("close sesame")
    assert "does not open" in str(job_of(SEALED, secret=secret))


@pytest.mark.slow
def test_real_ansible_seals_values_and_whole_files(job_of, pipelinewise_project, secret, tmp_path):
    def ansible_vault(*words):
        command = [installed("ansible-core") / "ansible-vault", *words]
        environment = {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
        done = subprocess.run(command, env=environment, input=b"", capture_output=True, check=True)
        return done.stdout.decode()

    for value, label in [("x" * 16, ""), (PASSWORD, "prod@")]:
        sealed = ansible_vault("encrypt_string", "--vault-id", f"{label}{secret}", value)
        assert password_in(job_of(sealed, secret=secret)) == value
    folder = pipelinewise_project(table("visits"))
    ansible_vault("encrypt", "--vault-password-file", secret, folder / "tap_ehr.yml")
    assert list(pipelinewise.jobs(folder, secret)) == ["ehr.public.visits"]


def test_env_var(job_of, monkeypatch):
    monkeypatch.setenv("EHR_PASSWORD", "007")
    assert password_in(job_of("{{ env_var['EHR_PASSWORD'] }}")) == "007"
    assert password_in(job_of("{{ env_var['NEVER_SET'] | default('abc') }}")) == "abc"
    assert "env_var['NEVER_SET'] has no value" in str(job_of("\"{{ env_var['NEVER_SET'] }}\""))
    assert "line 9: not a valid Jinja" in str(job_of("{{ hunter2 } }"))


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("        transformation: [{column: a, type: HASH}]", "Did you mean 'transformations'"),
        ("        transformations: []", "line 17: 'transformations' is given twice"),
        ("transformations: [{column: a, type: HASH}]", "Put it under its table"),
        ("          - {column: a, type: HASH-SKIP}", "not a mask type"),
        ("          - {column: a, type: HASH, wen: []}", "Did you mean 'when'"),
        ("      - {table_name: b, replication_method: INCREMENTAL}", "'replication_key'"),
        ("      - {table_name: b, replication_method: NIGHTLY}", "replication_method"),
        ("      - {table_name: VISITS}", "listed twice"),
        (
            "  - {source_schema: s, tables: [{table_name: b, replication_method: FULL_TABLE}]}",
            "'target_schema'",
        ),
        ("owner: [hunter2", "not valid YAML"),
    ],
)
def test_a_mistake_fails_its_tap(job_of, more, said):
    error = job_of(more=more)
    assert isinstance(error, TransportError)
    assert "tap_ehr.yml" in str(error)
    assert said in str(error)
    assert "hunter2" not in str(error)


def test_one_faulty_tap_leaves_the_others(pipelinewise_project):
    pipelinewise_project(table("a"), id="lost", target="dw")
    jobs = pipelinewise.jobs(pipelinewise_project(table("b"), table("c", None)))
    assert "Did you mean 'dwh'" in str(jobs["lost"])
    assert jobs["ehr.public.b"]["target"]["table"] == "repl.b"
    assert "LOG_BASED replication of 'public.c'" in str(jobs["ehr"])
    assert "connector-add tap-postgres pipelinewise-tap-postgres" in str(jobs["ehr"])


def test_settings_without_effect_are_named(pipelinewise_project):
    connection = {"host": "127.0.0.1", "user": "ana", "dbname": "ehr", "max_run_seconds": 5}
    visits = table("visits", sync_start_from={"column": "id", "value": 5})
    folder = pipelinewise_project(visits, db_conn=connection, stream_buffer_size=0)
    (folder / "config.yml").write_text("alert_handlers: {slack: {token: hunter2}}")
    with pytest.warns(TransportWarning) as caught:
        pipelinewise.jobs(folder)
    said = " ".join(str(warning.message) for warning in caught)
    for name in ("max_run_seconds", "sync_start_from", "stream_buffer_size", "alert_handlers"):
        assert repr(name) in said
    assert "hunter2" not in said


def test_tls_is_never_dropped(pipelinewise_project):
    connection = {"host": "127.0.0.1", "user": "ana", "dbname": "ehr", "ssl": "true"}
    (job,) = pipelinewise.jobs(pipelinewise_project(table("a"), db_conn=connection)).values()
    assert job["source"]["sslmode"] == "require"
    folder = pipelinewise_project(table("a"), db_conn=connection, type="tap-mysql")
    assert "The setting 'ssl' needs the connector" in str(pipelinewise.jobs(folder)["ehr"])


def test_two_tables_cannot_share_a_target(pipelinewise_project):
    pipelinewise_project(table("visits"), id="other")
    with pytest.raises(TransportError, match="both load 'repl.visits'"):
        pipelinewise.jobs(pipelinewise_project(table("Visits")))
