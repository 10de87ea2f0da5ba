import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import run_transport
from transport import DataError, NotFoundError, connections
from transport.audit import audit

SECRET = 'c0rrect/horse & "battery"?>'
WHAT = "the secret in 'password' of the connection 'ehr'"


@pytest.fixture(autouse=True)
def saved():
    connections.add("ehr", {"provider": "postgresql", "host": "db", "password": SECRET})


@pytest.fixture
def notebook(tmp_path):
    def write(source="", outputs=(), metadata=None, path=tmp_path / "study.ipynb"):
        cell = {"cell_type": "code", "source": source.splitlines(True), "outputs": list(outputs)}
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"cells": [cell], "metadata": metadata or {}}))
        return path

    return write


def found(path):
    return [(finding.place, finding.what) for finding in audit([path]).findings]


@pytest.mark.parametrize(
    "spell",
    [str, repr, json.dumps, html.escape, quote, quote_plus, lambda s: quote(s, safe="").lower()],
)
def test_each_spelling_is_found(notebook, spell):
    assert found(notebook(f"a = 1\nb = {spell(SECRET)}")) == [("cell 1, source", WHAT)]


def test_base64_is_found_inside_a_longer_text(notebook):
    @given(st.binary(max_size=7), st.binary(max_size=4), st.booleans())
    def check(before, after, url_safe):
        encode = base64.urlsafe_b64encode if url_safe else base64.b64encode
        text = encode(before + SECRET.encode() + after).decode()
        assert found(notebook(f"Basic {text}")) == [("cell 1, source", WHAT)]

    check()


def test_outputs_tracebacks_widgets_and_checkpoints_are_searched(notebook, tmp_path):
    coloured = f"{SECRET[:5]}\x1b[0m\x1b[33m{SECRET[5:]}"
    outputs = [
        {"output_type": "stream", "text": [SECRET]},
        {"output_type": "error", "traceback": ["Traceback", coloured]},
    ]
    notebook(SECRET, path=tmp_path / ".ipynb_checkpoints" / "study-checkpoint.ipynb")
    path = notebook("", outputs, {"widgets": {"state": {"1": {"value": SECRET}}}})
    places = ["widget state", "cell 1, output", "cell 1, traceback", "cell 1, source"]
    assert [place for place, _ in found(path)] == places
    assert len(found(tmp_path)) == 4


def test_a_zeppelin_note_is_searched(tmp_path):
    note = {"paragraphs": [{"text": "1", "results": {"msg": [{"data": SECRET}]}}]}
    (tmp_path / "note.zpln").write_text(json.dumps(note))
    assert found(tmp_path) == [("cell 1, output", WHAT)]


def test_references_tokens_and_plugin_keys_are_secrets(notebook, monkeypatch):
    monkeypatch.setenv("STUDY_KEY", "0f1e2d3c4b5a69788796")
    plugins = [{"use": "pseudonymize", "key": "${STUDY_KEY}"}]
    auth = {"type": "bearer", "token": "${NOT_SET_ANYWHERE}"}
    connections.add("api", {"url": "http://h/?api_key=k-12345", "auth": auth, "plugins": plugins})
    result = audit([notebook("0f1e2d3c4b5a69788796 k-12345 ${STUDY_KEY}")])
    assert len(result.findings) == 2
    assert "Not looked for: the secret in 'auth'" in repr(result)


def test_a_headers_token_and_a_taps_config_file_are_secrets(notebook, tmp_path):
    (tmp_path / "tap.json").write_text('{"access_token": "from-the-file"}')
    connections.add("tap", {"tap": "t", "config": str(tmp_path / "tap.json")})
    connections.add("api", {"url": "http://h", "headers": {"Authorization": "Bearer bare-token"}})
    assert len(found(notebook("from-the-file bare-token"))) == 2


def test_a_short_secret_counts_only_as_a_whole_word(notebook):
    connections.add("old", {"provider": "mysql", "password": "test"})
    assert found(notebook("the latest tests")) == []
    assert len(found(notebook("password='test'"))) == 1


@pytest.mark.parametrize(
    ("source", "leaks"),
    [
        ("postgresql://ana:hunter2@db/ehr", True),
        ("redis://:hunter2@db", True),
        ("postgresql://ana@db:5432/ehr", False),
        ("postgresql://ana:***@db/ehr", False),
        ("postgresql://ana:${PASSWORD}@db/ehr", False),
        ("f'postgresql://ana:{password}@db/ehr'", False),
        ("'postgresql://ana:'+password+'@db/ehr'", False),
        ('{"url":"http://host:80","mail":"ana@example.org"}', False),
    ],
)
def test_passwords_in_urls(notebook, source, leaks):
    assert found(notebook(source)) == [("cell 1, source", "a password in a URL")] * leaks


def test_a_file_that_cannot_be_checked_is_an_error(tmp_path):
    with pytest.raises(NotFoundError):
        audit([tmp_path / "absent.ipynb"])
    (tmp_path / "merge.ipynb").write_text(f"<<<<<<< {SECRET}")
    with pytest.raises(DataError, match="not checked"):
        audit([tmp_path])


def test_the_command_names_places_and_fails(notebook):
    leaking = run_transport("audit", notebook(f"{SECRET}\nmysql://u:hunter2@db"))
    assert leaking.returncode == 1
    assert "study.ipynb: cell 1, source" in leaking.stdout
    assert not any(word in leaking.stdout + leaking.stderr for word in ("horse", "hunter2"))
    assert run_transport("audit", notebook("1 + 1")).returncode == 0


@pytest.mark.parametrize(
    ("source", "leaks"),
    [
        ("'postgresql://db/ehr?user=ana&password=hunter2'", True),
        ("jdbc:sqlserver://db;user=ana;Password=hunter2;", True),
        ("f'postgresql://db/ehr?password={password}'", False),
        ("'postgresql://db/ehr?password=' + password", False),
        ("connect('postgresql://db/ehr', password=password)", False),
    ],
)
def test_a_password_as_a_urls_parameter_is_found(notebook, source, leaks):
    assert found(notebook(source)) == [("cell 1, source", "a password in a URL")] * leaks


def test_a_secret_is_found_wrapped_trimmed_or_as_bytes(notebook):
    secret = "first-line-ö\nsecond-line"
    connections.add("ehr", {"provider": "postgresql", "host": "db", "password": f"{secret}\n"})
    wrapped = base64.encodebytes(b"x" * 50 + secret.encode()).decode()
    for text in (secret, repr(secret.encode()), wrapped):
        assert found(notebook(text)) == [("cell 1, source", WHAT)]
