import pytest

import transport


def test_tables_that_differ_only_in_case_are_not_merged(tmp_path, postgresql):
    transport.get.writer(**postgresql).execute(
        'create table "Users" as select 1 as id; create table users as select 1 as id'
    )
    job = transport.get.etl({**postgresql, "select": ["*"]}, tmp_path / "copy.db", key="id")
    with pytest.raises(transport.TransportError, match="letter case"):
        job.run()
