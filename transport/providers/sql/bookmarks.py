"""The table in which jobs' states are committed with their rows."""

import hashlib

import pyarrow as pa

from transport.contract import MAX_LENGTH, State, StateDocument
from transport.errors import SettingsError
from transport.providers.sql.link import MARK, marks
from transport.providers.sql.relations import Table
from transport.providers.sql.session import OWN_PREFIX, Session
from transport.values.json_values import decode, encode

_VERSION = 1
_LONGEST_JOB = 255
_SCHEMA = pa.schema(
    [
        pa.field("job", pa.string(), metadata={MAX_LENGTH: str(_LONGEST_JOB)}),
        pa.field("version", pa.int32()),
        pa.field("state", pa.string()),
    ]
)


def table(session: Session) -> Table:
    return Table(session.options.schema, f"{OWN_PREFIX}state")


def create(session: Session) -> None:
    session.lock(table(session))
    if session.relation(table(session)) is None:
        session.create(table(session), _SCHEMA, ["job"])


def load(session: Session, job: str) -> StateDocument | None:
    if session.relation(table(session)) is None:
        return None
    rows = session.ask(
        f"select {session.listed(['version', 'state'])} {_of_job(session)}", _key(job)
    )
    if not rows:
        return None
    if rows[0][0] > _VERSION:
        raise SettingsError(
            f"The state of {job!r} was saved by a later release. Upgrade transport."
        )
    document: StateDocument = decode(rows[0][1])
    return document


def save(session: Session, state: State) -> None:
    session.run(f"delete {_of_job(session)}", [_key(state.job)])
    session.run(
        f"insert into {session.quoted(table(session))} ({session.listed(_SCHEMA.names)}) "
        f"values ({marks(3)})",
        [_key(state.job), _VERSION, encode(state.document).decode()],
    )


def _of_job(session: Session) -> str:
    return f"from {session.quoted(table(session))} where {session.quote('job')} = {MARK}"


def _key(job: str) -> str:
    if len(job) <= _LONGEST_JOB:
        return job
    return job[: _LONGEST_JOB - 64] + hashlib.sha256(job.encode()).hexdigest()
