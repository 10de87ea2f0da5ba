"""One target of a job, and how each stream is written to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from transport.call_settings import WriteSettings
from transport.contract import Batch, Mode
from transport.endpoint import Endpoint
from transport.engine.rules import Rules
from transport.errors import SettingsError
from transport.jobs.settings import JobSettings, TableSettings, TargetSettings
from transport.plugins.pipeline import Plugins
from transport.providers import registry
from transport.writer import rules_from


class Target:
    """`resumes` says that the source keeps its own place, as a tap or a queue does."""

    def __init__(
        self,
        endpoint: Endpoint[WriteSettings],
        settings: TargetSettings,
        job: JobSettings,
        *,
        resumes: bool,
    ) -> None:
        self.endpoint, self.settings, self.job, self._resumes = endpoint, settings, job, resumes
        self.sink = registry.make_sink(endpoint.provider, endpoint.options)
        self.plugins = Plugins(endpoint.plugins)
        if (settings.before or settings.after) and not endpoint.provider.runs_sql:
            raise SettingsError(f"'before' and 'after' need a SQL target, which {endpoint} is not.")
        for stream in settings.tables or [""]:
            self.check(stream)

    @property
    def single_table(self) -> str | None:
        return self.endpoint.call.table or self.sink.default_stream()

    @property
    def deletes_by_replacing(self) -> bool:
        """A file cannot lose single rows, but written anew it holds just those of the source."""
        provider = self.endpoint.provider
        rewrites = not provider.deletes and {"upsert", "replace"} <= set(provider.modes)
        return self.job.delete_missing and rewrites

    def call(self, stream: str) -> WriteSettings:
        own: Mapping[str, Any] = vars(self.settings.tables.get(stream) or TableSettings())
        return self.endpoint.call.model_copy(update={n: v for n, v in own.items() if v})

    def table(self, stream: str) -> str:
        return self.call(stream).table or self.sink.default_stream() or stream

    def takes_whole(self, stream: str) -> bool:
        """Whether what is read stands in for the whole table."""
        return self.job.delete_missing or self.call(stream).if_exists == "replace"

    def incremental(self, stream: str) -> bool:
        return bool(self.job.cursor_of(stream)) or (self._resumes and not self.takes_whole(stream))

    def needs_own_key(self, stream: str) -> bool:
        call = self.call(stream)
        if call.key or self.job.key or call.if_exists not in (None, "upsert"):
            return False
        by_default = self.incremental(stream) and "upsert" in self.endpoint.provider.modes
        return by_default or self.job.delete_missing or call.if_exists == "upsert"

    def rules(self, stream: str, own_key: tuple[str, ...]) -> Rules:
        call = self.call(stream)
        # An append keeps every version of a row, which the job's key would forbid.
        key = call.key or (() if call.if_exists == "append" else self.job.key)
        key = own_key if self.needs_own_key(stream) else key
        rules = replace(
            rules_from(call, self.table(stream), self.endpoint),
            key=key,
            schema_changes=call.schema_changes or "add",
            delete_missing=self.job.delete_missing and call.if_exists != "replace",
        )
        if key and call.if_exists in (None, "upsert") and self.deletes_by_replacing:
            return replace(rules, mode="replace", delete_missing=False)
        if call.if_exists is not None:
            return rules
        mode: Mode = "upsert" if key else "append"
        return replace(rules, mode=mode, refuse=None if key or self.incremental(stream) else "rows")

    def appends(self, batch: Batch) -> bool:
        return self.rules(batch.stream, batch.key).mode == "append"

    def check(self, stream: str) -> None:
        """Refuse what is wrong whatever the source's own key turns out to be."""
        if self.job.cursor_of(stream) and self.call(stream).if_exists == "replace":
            raise SettingsError(
                "A job with a 'cursor' reads only new rows, so if_exists='replace' would remove "
                "the earlier ones. Leave out one of the two."
            )
        self.rules(stream, own_key=("any",)).check(self.endpoint.provider)
