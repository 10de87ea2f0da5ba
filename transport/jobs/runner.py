"""Runs several jobs, so that one failure does not stop the others."""

import contextvars
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from transport.errors import Boundary, NotFoundError, TransportError, suggestion
from transport.jobs import files, records
from transport.jobs.job import Job
from transport.jobs.preview import Preview
from transport.markup import html_text, printable
from transport.prefetch import awaited
from transport.report import Report

type Outcome = Report | Preview | TransportError


@dataclass(frozen=True, repr=False)
class Results:
    """What became of each job, by name, in the file's order."""

    outcomes: dict[str, Outcome]

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def reports(self) -> dict[str, Report | Preview]:
        return {n: o for n, o in self.outcomes.items() if not isinstance(o, TransportError)}

    @property
    def errors(self) -> dict[str, TransportError]:
        return {n: o for n, o in self.outcomes.items() if isinstance(o, TransportError)}

    def __str__(self) -> str:
        """For a shell, where the errors themselves go to stderr."""
        return self._text(with_errors=False)

    def __repr__(self) -> str:
        return self._text(with_errors=True)

    def _repr_html_(self) -> str:
        return "".join(
            f"<p><b>{html_text(name)}</b> failed: {html_text(str(outcome))}</p>"
            if isinstance(outcome, TransportError)
            else f"<p><b>{html_text(name)}</b></p>{outcome._repr_html_()}"
            for name, outcome in self.outcomes.items()
        )

    def _text(self, *, with_errors: bool) -> str:
        lines = []
        for name, outcome in self.outcomes.items():
            text = repr(outcome)
            if isinstance(outcome, TransportError):
                text = f"failed: {outcome}" if with_errors else "failed"
            lines.append(f"{printable(name)}: {text}")
        return "\n".join(lines)


def run_path(
    path: str | Path,
    *,
    only: Sequence[str] = (),
    dry_run: bool = False,
    parallel: int = 1,
    secret_file: str | Path | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run a job file, a folder of them, or a PipelineWise project."""
    with Boundary(f"run {path}"):
        return _run(selected(files.in_path(path, secret_file), only), dry_run, parallel, scheduler)


def run_text(
    text: str,
    origin: str = "the cell",
    *,
    only: Sequence[str] = (),
    dry_run: bool = False,
    parallel: int = 1,
    scheduler: str | None = None,
) -> Results:
    """Run the jobs in YAML text. `origin` stands for the file in messages."""
    with Boundary(f"run {origin}"):
        return _run(selected(files.in_text(text, origin), only), dry_run, parallel, scheduler)


def selected(definitions: list[files.Definition], only: Sequence[str]) -> list[files.Definition]:
    """The jobs with these names, or with names that go on from them after a dot."""

    def matches(definition: files.Definition, name: str) -> bool:
        return definition.name == name or definition.name.startswith(f"{name}.")

    for name in only:
        if not any(matches(definition, name) for definition in definitions):
            unread = [d.settings for d in definitions if isinstance(d.settings, TransportError)]
            hint = str(unread[0]) if unread else suggestion(name, [d.name for d in definitions])
            raise NotFoundError(f"There is no job {name!r}. {hint}")
    return [d for d in definitions if not only or any(matches(d, name) for name in only)]


def _made(definition: files.Definition, scheduler: str | None, *, recorded: bool) -> Job:
    """A job that cannot even be made has failed too, which `status` must show."""
    try:
        return definition.job(scheduler)
    except TransportError:
        if not (recorded and definition.own_name):
            raise
        with Boundary("record a run"), records.recorded(definition.own_name):
            raise


def _run(
    definitions: list[files.Definition], dry_run: bool, parallel: int, scheduler: str | None
) -> Results:
    started: list[Job] = []
    interrupted = threading.Event()

    def outcome(definition: files.Definition) -> Outcome:
        try:
            started.append(job := _made(definition, scheduler, recorded=not dry_run))
            if interrupted.is_set():
                return TransportError("The run was interrupted.")
            return job.preview() if dry_run else job.run()
        except TransportError as error:
            return error

    if parallel == 1:
        return Results({definition.name: outcome(definition) for definition in definitions})
    with ThreadPoolExecutor(parallel, thread_name_prefix="transport-job") as pool:
        try:
            futures = {
                d.name: pool.submit(contextvars.copy_context().run, outcome, d) for d in definitions
            }
            return Results({name: awaited(future) for name, future in futures.items()})
        except BaseException:
            interrupted.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for job in started.copy():
                job.cancel()
            raise
