"""Makes readers, writers and jobs. Each checks its settings and touches no network."""

from typing import TYPE_CHECKING, Any

from transport.errors import Boundary

if TYPE_CHECKING:
    from collections.abc import Sequence

    from transport.endpoint import Location
    from transport.jobs.job import Job, Store
    from transport.reader import Reader
    from transport.writer import Writer


def reader(location: Location | None = None, /, **settings: Any) -> Reader:
    """A reader for a label, path or URL, or for `provider=`, `label=` or `auth_file=`."""
    from transport.call_settings import ReadSettings
    from transport.endpoint import resolve
    from transport.reader import Reader

    with Boundary("make a reader"):
        return Reader(resolve(ReadSettings, location, settings))


def writer(location: Location | None = None, /, **settings: Any) -> Writer:
    """A writer for a label, path or URL, or for `provider=`, `label=` or `auth_file=`."""
    from transport.call_settings import WriteSettings
    from transport.endpoint import resolve
    from transport.writer import Writer

    with Boundary("make a writer"):
        return Writer(resolve(WriteSettings, location, settings))


def etl(source: Store, target: Store | Sequence[Store], **settings: Any) -> Job:
    """A job from one source to one or several targets, each given by its settings."""
    from transport.jobs.job import Job

    with Boundary("make a job"):
        return Job(source, target, **settings)
