import itertools
import json

import pandas as pd
import pytest

import transport
from transport.get import etl
from transport.identity import scan_outline
from transport.jobs import saved_state

KEY = "c1f0a9d27be84356a7e1d09b5f3c8e42"
OTHER_KEY = "7d3b9e51c08f4a26b1e7d5a39c2f6048"
LATEST = 987654321


def pseudonymize(*columns, key=KEY):
    return {"use": "pseudonymize", "columns": list(columns), "key": key}


def drop(*columns):
    return {"use": "drop", "columns": list(columns)}


def shifted(frame):
    return frame.assign(at=frame["at"] + 1000)


def without_latest(frame):
    return frame[frame["at"] != LATEST]


@pytest.mark.parametrize("plugin", [drop("at"), shifted, without_latest, pseudonymize("at")])
@pytest.mark.parametrize("in_target", [True, False])
def test_a_hidden_cursor_is_sealed_and_still_resumes(clinic, depot, plugin, in_target):
    clinic.insert("events", ("z", LATEST))
    own, shared = ([plugin], []) if in_target else ([], [plugin])
    job = etl(clinic.at("events"), depot.at(plugins=own), cursor="at", plugins=shared, name="e")
    job.run()
    clinic.insert("events", ("z", LATEST))
    assert job.run().rows_read == 1
    assert str(LATEST) not in depot.dump() + json.dumps(saved_state.show("e"))
    assert ("digests" in depot.dump()) == (plugin is without_latest)


def test_no_digest_of_a_hidden_value_is_left_clear(clinic, depot, transport_home):
    """Whatever is clear must be the same for two sources that differ only in hidden values."""
    clear = []
    for mrn in ("first", "second"):
        clinic.run(f"update visits set mrn = '{mrn}'")
        source = clinic.at("visits", filters=[("mrn", "==", mrn)])
        etl(source, depot.at(mrn), cursor="at", plugins=[drop("mrn")], name=mrn).run()
        saved = json.loads((transport_home / "state" / f"{mrn}.json").read_text())["state"]
        (target,) = saved["targets"].values()
        clear.append(target["state"]["tables"][mrn]["place"]["clear"])
    assert clear[0] == clear[1]


@pytest.mark.parametrize(
    "settings", [{"plugins": [pseudonymize("at")]}, {"plugins": [shifted], "state_key": KEY}]
)
def test_the_jobs_own_key_opens_the_bookmark_on_another_machine(
    clinic, depot, move_machine, settings
):
    etl(clinic.at("events"), depot.at(), cursor="at", **settings).run()
    clinic.insert("events", ("b", 20))
    move_machine()
    assert etl(clinic.at("events"), depot.at(), cursor="at", **settings).run().rows_written == 1


def test_without_a_key_another_machine_reloads_or_says_why_not(clinic, depot, move_machine):
    keyed, keyless = (
        etl(clinic.at(table), depot.at(), cursor="at", plugins=[shifted])
        for table in ("visits", "events")
    )
    keyed.run()
    keyless.run()
    move_machine()
    with pytest.warns(transport.TransportWarning, match="state_key"):
        assert keyed.run().rows_written == 3
    with pytest.raises(transport.SettingsError, match="state_key"):
        keyless.run()
    assert len(depot.rows("visits")) == len(depot.rows("events")) == 3


def test_a_cursor_that_the_target_shows_resumes_anywhere(clinic, depot, move_machine):
    job = etl(clinic.at("visits"), depot.at(), cursor="at", plugins=[drop("mrn")])
    job.run()
    job.run()
    move_machine()
    assert job.run().rows_written == 2


def upper_without_x(frame):
    return frame[frame["what"] != "x"].assign(what=lambda rows: rows["what"].str.upper())


@pytest.mark.parametrize("lookback", [None, 5])
@pytest.mark.parametrize(
    "more",
    [[], [{"use": "rename", "columns": {"at": "minute"}}], [{"use": "autoincrement"}]],
    ids=["alone", "renamed", "numbered"],
)
def test_an_append_through_plugins_resumes_anywhere(clinic, depot, move_machine, more, lookback):
    plugins = [upper_without_x, *more]
    job = etl(clinic.at("events"), depot.at(), cursor="at", plugins=plugins, lookback=lookback)
    job.run()
    nights = [[], [("b", 20), ("n", None)], [("x", 30)], [("c", 30), ("n", None)], [("c", 30)], []]
    for night, rows in enumerate(nights * 2):
        for what, at in rows:
            clinic.insert("events", (what, at and at + 10 * (night > 5)))
        if night % 4 != 2:
            move_machine()
        assert job.run().rows_written == sum(what != "x" for what, _ in rows)


@pytest.mark.parametrize(
    "source",
    [
        {"location": "http://127.0.0.1:8/v2/patients/MRN7/visits"},
        {"location": "http://127.0.0.1:8/visits?mrn=MRN7"},
        {"location": "http://127.0.0.1:8/visits", "params": {"mrn": "MRN7"}},
        {"location": "a.db", "sql": "select * from visits where mrn = 'MRN7'"},
        {"location": "a.db", "sql": "select * from visits where mrn = :m", "params": {"m": "MRN7"}},
    ],
)
def test_the_readable_identity_of_a_source_names_no_patient(source):
    def outline(old, new):
        reading = transport.get.reader(**json.loads(json.dumps(source).replace(old, new))).start()
        return scan_outline(reading.endpoint, *reading.scans(several=False))

    assert outline("MRN7", "MRN8") == outline("", "") != outline("visits", "labs")
    assert outline("", "")[1]


def test_an_append_that_began_with_no_rows_resumes_anywhere(clinic, depot, move_machine):
    clinic.run("delete from events")
    job = etl(clinic.at("events"), depot.at(), cursor="at", plugins=[drop("what")])
    for _ in range(3):
        job.run()
        clinic.insert("events", ("a", 10))
    move_machine()
    assert job.run().rows_written == 1


def test_a_text_cursor_keeps_its_order_when_plugins_leave_only_digits(clinic, depot, move_machine):
    clinic.run("delete from events").insert("events", ("10", 1), ("1a", LATEST))
    job = etl(clinic.at("events"), depot.at(), cursor="what", key="what", plugins=[without_latest])
    job.run()
    clinic.insert("events", ("2", 2))
    move_machine()
    with pytest.warns(transport.TransportWarning, match="read in full"):
        job.run()
    assert depot.rows("events") == [("10", 1), ("2", 2)]


def test_an_append_whose_plugins_never_repeat_is_refused_elsewhere(clinic, depot, move_machine):
    runs = itertools.count()
    plugins = [lambda frame: frame.assign(run=next(runs))]
    job = etl(clinic.at("events"), depot.at(), cursor="at", plugins=plugins)
    job.run()
    move_machine()
    with pytest.raises(transport.SettingsError, match="state_key"):
        job.run()
    assert len(depot.rows("events")) == 3


def test_another_machine_notices_another_table_and_warns_of_a_filter(clinic, depot, move_machine):
    def job(table, **more):
        source = clinic.at(table, **more)
        return etl(source, depot.at("copy"), cursor="at", name="n", plugins=[lambda frame: frame])

    job("events", filters=[("at", ">", 0)]).run()
    move_machine()
    with pytest.warns(transport.TransportWarning, match="would not have been noticed"):
        assert job("events", filters=[("at", ">", 0)]).run().rows_written == 0
    clinic.run("create table others as select * from events")
    move_machine()
    with pytest.raises(transport.SettingsError, match="source has changed"):
        job("others", filters=[("at", ">", 0)]).run()


@pytest.mark.parametrize("settings", [{"cursor": "at"}, {"key": "mrn"}])
def test_a_different_key_is_refused_until_the_table_is_emptied(clinic, depot, settings):
    def job(*plugins):
        return etl(clinic.at("visits"), depot.at(), name="v", plugins=plugins, **settings)

    job(pseudonymize("mrn")).run()
    for _ in range(2):
        for plugins in ([pseudonymize("mrn", key=OTHER_KEY)], []):
            with pytest.raises(transport.SettingsError, match="different secret key"):
                job(*plugins).run()
        saved_state.reset("v")
    depot.run("delete from visits")
    assert job(pseudonymize("mrn", key=OTHER_KEY)).run().rows_written == 3
    assert KEY not in depot.dump()


def test_an_upsert_on_a_column_that_differs_each_run_is_refused(clinic, depot):
    encrypt = {"use": "encrypt", "columns": ["mrn"], "key": KEY}
    with pytest.raises(transport.SettingsError, match="made by 'encrypt'"):
        etl(clinic.at("visits"), depot.at(), key="mrn", plugins=[encrypt]).run()


@pytest.mark.parametrize(
    "plugin", [{"use": "rename", "columns": {"id": "visit"}}, pseudonymize("id")]
)
def test_the_streams_own_key_is_followed_through_plugins(clinic, depot, plugin):
    job = etl(clinic.at("visits"), depot.at(), cursor="at", plugins=[plugin])
    job.run()
    clinic.run("update visits set at = 30 where id = 1")
    job.run()
    assert depot.query("select at from visits order by at") == [(20,), (20,), (30,)]


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ([drop("id")], "removed 'id'"),
        ([lambda frame: frame.assign(id=0)], "changed 'id'"),
        ([lambda frame: frame.assign(id=0), pseudonymize("mrn")], "share its key"),
    ],
)
def test_an_own_key_that_plugins_spoil_is_not_upserted_on(clinic, depot, plugins, message):
    with pytest.raises(transport.SettingsError, match=message):
        etl(clinic.at("visits"), depot.at(), cursor="at", plugins=plugins).run()


def test_the_report_carries_receipts(clinic, tmp_path):
    job = etl(clinic.at("visits"), tmp_path / "v.csv", plugins=[pseudonymize("mrn")])
    assert [receipt["plugin"] for receipt in job.run().receipts] == ["pseudonymize"]
    assert not pd.read_csv(tmp_path / "v.csv").mrn.str.contains("MRN").any()


def test_a_query_under_another_tables_name_does_not_slip_past_a_mask(clinic, depot):
    mask = [{**drop("mrn"), "only_tables": ["visits"]}]
    source = clinic.at("events", sql="select * from visits")
    with pytest.raises(transport.PluginError, match="only_tables"):
        transport.get.reader(**source, plugins=mask).read()
    with pytest.raises(transport.PluginError, match="only_tables"):
        etl(source, depot.at(plugins=mask)).run()
