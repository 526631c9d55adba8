"""One gated version, and the model that a stream makes of it, delivery by delivery."""

import json
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import partial
from itertools import chain
from operator import add, itemgetter
from typing import Any

from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.learning.judging import Guard, excess_after, is_worse
from gbdtlr_spark.learning.labelled import Targets, time_reader
from gbdtlr_spark.learning.online import OnlineModel
from gbdtlr_spark.learning.plan import ALL_NEW
from gbdtlr_spark.learning.record import continued_run
from gbdtlr_spark.model.stability import NO_DISTRIBUTIONS
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers import Table
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.records_apart import Records
from gbdtlr_spark.readers.window import EPOCH
from gbdtlr_spark.settings.config import Config, parse_config
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.storage.model_folder import last_learned_day, load_model, model_files, model_id, read_run
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.training.new_rows import findings_of
from gbdtlr_spark.training.refresh import NewRows, NothingNew
from gbdtlr_spark.training.sieve import Sieve, Sifted
from gbdtlr_spark.values.columns import find_names
from gbdtlr_spark.workflows.stream.sources import Delivery, Progress, Request

SET_ASIDE = "runs/stream/set-aside"

_DAY = 86_400
_APPLIED = {"input": True, "refresh": True, "window": {"column"}, "data": {"label", "label_map", "weight_column"}}


@dataclass
class Status:
    """Counted since the gated version. Each published version has it in `run.json`, under `stream`."""

    base: str
    rows: int = 0  # learned
    skipped: int = 0  # the gated version had learned them
    set_aside: int = 0
    excess: float = 0.0  # see `learning.judging`
    source: str = ""
    progress: Progress = field(default_factory=dict)


class Lineage:
    def __init__(self, registry: Registry, base: str, config: Config, source: str) -> None:
        """It goes on from the last version that was published on `base`."""
        self.registry, self.settings = registry, config.stream
        folder, current = registry.model_folder(base), registry.current()
        self._base_run, self._base_id, stored = read_run(folder), model_id(folder), load_model(folder)
        self.config = parse_config(stored.settings).updated(_applied(config))
        self._gated = as_trained(replace(stored, settings=self.config.remembered()))
        self._guard = Guard(self._gated, self._base_run.get("metrics", {}).get("auc"))
        if self.settings.guards and not stored.distributions:
            log.warning("%s So no broken column will be noticed.", NO_DISTRIBUTIONS)

        self.status = Status(base, source=source)
        if current and current.name in registry.published(base):
            folder = registry.model_folder(current.name)
            stored, self.status = load_model(folder), Status(**read_run(folder)["stream"])
        if self.status.source != source:
            self.status = replace(self.status, source=source, progress={})
        self._model = replace(stored, settings=self.config.remembered())
        self._metrics: dict[str, Any] | None = None  # of the last delivery, while it is not published
        self.unread = 0  # deliveries, since this start
        self._published_at = -float("inf")

    @property
    def request(self) -> Request:
        data, model = self.config.data, self._gated
        others = [data.label, data.weight_column, model.learning.time_column, data.conversion_time_column]
        names = [
            *(column.name for column in model.converter.needed),
            *filter(None, [*others, self.config.window.column]),
        ]
        return Request(list(dict.fromkeys(names)), ReadOptions(self.config, model.converter.needed), self._since())

    def _since(self) -> float:
        """No row arrives before its event, give or take a time zone. Other numbers than seconds rule out nothing."""
        until, reader = self._gated.learning.learned_until, time_reader(self._gated)
        if until is None or reader is None or reader.is_day:
            until, margin = (self._last_day() + 1) * _DAY, _DAY if self.config.window.column else 0
        else:
            margin = _DAY
        return until - margin if until < time.time() else 0.0

    def _last_day(self) -> float:
        last = last_learned_day(self._base_run)
        return (date.fromisoformat(last) - EPOCH).days if last else -float("inf")

    def take(self, delivery: Delivery) -> None:
        """Learn a delivery, but for its bad records. If it cannot be read at all, the next start tries again."""
        with ExitStack() as caches:
            try:
                with user_errors():
                    sifted = self._learn(delivery, caches)
            except UserError as problem:
                log.warning("Cannot learn from %s: %s", delivery.place, problem)
                self._set_aside(delivery, [json.dumps({"reason": str(problem), "input": delivery.place})])
                self.unread += 1
                return
        if sifted.bad:
            path = self._set_aside(delivery, sifted.lines)
            log.warning("%s records are set aside in %s. %s", f"{sifted.bad:,}", path, _reason(sifted.lines[0]))
        self.status.skipped += sifted.seen
        self.status.set_aside += sifted.bad
        self.status.progress = delivery.advance(self.status.progress)

    def _learn(self, delivery: Delivery, caches: ExitStack) -> Sifted:
        online = OnlineModel(self._model)
        table, sifted = self._sifted(delivery.read(caches), caches)
        try:  # without a time, only its witnesses can show the rows that the gated version has learned
            new = NewRows.read(table, online, caches, ALL_NEW if online.state.time_column else None)
        except NothingNew:
            return sifted
        sifted.seen += new.plan.survey.rows - new.tally.rows
        if not new.tally.rows:
            return sifted

        findings = new.summed(partial(findings_of, new.plan), self._gated, add)
        if objections := self._guard.objections(findings) if self.settings.guards else []:
            reason = (
                f"In these rows, {'; '.join(objections)}. If they are sound, train again or set stream.guards to false."
            )
            line = json.dumps({"reason": reason, "input": delivery.place, "rows": new.tally.rows})
            return Sifted(bad=new.tally.rows, lines=[line]).merge(sifted)

        metrics, gated = new.tally.sums.metrics(), findings.gated.metrics()
        log.info(
            "%s rows, before they are learned: log loss %s (the gated version's is %s), calibration %s",
            f"{new.tally.rows:,}",
            *(_figure(each) for each in (metrics["log_loss"], gated["log_loss"], metrics["calibration"])),
        )
        new.teach(online)
        self._model, self._metrics = online.model(), metrics
        count = float(findings.observed.sum())
        losses = (count * (each["log_loss"] or 0.0) for each in (metrics, gated))
        self.status.excess = excess_after(self.status.excess, *losses)
        self.status.rows += new.tally.rows
        if is_worse(self.status.excess):
            log.warning("The stream's model is doing worse than version %s, so it is not published.", self.status.base)
        return sifted

    def _sifted(self, records: Records, caches: ExitStack) -> tuple[Table, Sifted]:
        """The records that can be learned and have not been, and what became of the others."""
        model, window = self._gated, self.config.window.column
        model.converter.names_in(records.names)  # refuses an input that lacks a column
        day = find_names([window], records.names).get(window) if window else None
        targets = Targets.find(model, records.names)
        sieve = Sieve(records.decode, model.converter, targets, model.learning.learned_until, day, self._last_day())
        passed = caches.enter_context(records.batches.map(sieve).cached())
        sifted = passed.map(partial(map, itemgetter(0))).reduce(Sifted.merge) or Sifted()
        good = passed.map(partial(map, itemgetter(1))).map(chain.from_iterable)
        schema = T.StructType([T.StructField(name, T.NullType()) for name in records.names])
        return Table(schema, records.batches.base, kept=good), sifted

    def _set_aside(self, delivery: Delivery, lines: list[str]) -> str:
        """Under a name that follows from the delivery, so that a restart adds no copy."""
        folder, name = self.registry.folder / SET_ASIDE, f"{delivery.name}.jsonl"
        folder.write(name, "".join(f"{line}\n" for line in lines).encode())
        return f"{folder}/{name}"

    def publish(self, at_once: bool = False) -> None:
        """If there is something new, the interval has passed, and the model is no worse than the gated one."""
        is_due = at_once or time.monotonic() >= self._published_at + self.settings.publish_seconds
        if self._metrics is None or not is_due or is_worse(self.status.excess):
            return
        facts = {"rows": self.status.rows, "validation": "progressive", "metrics": self._metrics}
        run = continued_run(self._base_run, self._base_id, self._model, command="stream", **facts)
        files = model_files(self._model, run | {"stream": asdict(self.status)})
        if name := self.registry.publish(files, self.status.base, facts):
            log.info("published %s, which has learned %s rows since the gated version", name, f"{self.status.rows:,}")
            self.registry.prune_published(self.settings.keep)
        elif self.is_current():
            raise UserError(
                "The stream's versions have been rolled back, so it has stopped. To start it again from the gated "
                f"version, run `gbdtlr registry promote` with {self.status.base} first."
            )
        self._metrics, self._published_at = None, time.monotonic()

    def is_current(self) -> bool:
        gated = self.registry.gated()
        return gated is not None and gated.name == self.status.base


def _applied(config: Config) -> dict[str, Any]:
    """The settings in which the stream's config overrules what the model remembers."""
    sections = config.model_dump(include=_APPLIED, exclude_defaults=True)  # type: ignore[arg-type]
    return {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"


def _reason(line: str) -> str:
    return json.loads(line)["reason"]
