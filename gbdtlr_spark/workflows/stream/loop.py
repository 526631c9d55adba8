"""Running the streaming query, and starting it anew whenever another version passes the gate."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock
from typing import Any

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.progress import log
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.connect_files import is_connect
from gbdtlr_spark.spark.errors import cause_of
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.model_folder import is_model
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.inputs import check_apart
from gbdtlr_spark.workflows.stream.lineage import Lineage
from gbdtlr_spark.workflows.stream.sources import Source, open_source

_POLL_SECONDS = 2


def stream(
    spark: SparkSession, config: Config, registry_path: str, source: str, once: bool = False, stop: Event | None = None
) -> dict[str, Any]:
    """Runs until it is interrupted or `stop` is set, or with `once` until it has caught up. Returns its counts."""
    if is_connect(spark):
        raise UserError(
            "A stream cannot run under Spark Connect, which runs each batch on the server. Submit jobs/stream.py to "
            "the cluster instead."
        )
    registry, stop = _registry(spark, registry_path), stop or Event()
    if not source.startswith("kafka:"):
        check_apart(spark, registry_path, "input", source)
    opened = open_source(spark, source, config.stream.batch_rows, config.stream.options)
    while True:
        gated = registry.gated()
        if gated is None:
            raise UserError(
                f"The registry {registry_path!r} has no current version for the stream to start from. Give it one with "
                f"`gbdtlr registry add {registry_path} --model MODEL --promote`."
            )
        lineage = Lineage(registry, gated.name, config, opened.name)
        log.info("stream: version %s, and %s rows learned since", gated.name, f"{lineage.status.rows:,}")
        _Query(lineage, opened).run(once, stop)
        if lineage.is_current() or stop.is_set():
            break
    status, current = lineage.status, registry.current()
    counts = {"rows": status.rows, "skipped": status.skipped, "set_aside": status.set_aside}
    return {"base": status.base, "current": current and current.name, **counts, "unread": lineage.unread}


def _registry(spark: SparkSession, path: str) -> Registry:
    folder = open_output(spark, path)
    if is_model(folder):
        raise UserError(
            f"{path!r} is one model, but a stream publishes versions to a registry. Start one with "
            f"`gbdtlr registry add REGISTRY --model {path} --promote`, and give that as --model."
        )
    return Registry(folder)


class _Query:
    """Spark's thread learns, and the caller's publishes and watches the registry."""

    def __init__(self, lineage: Lineage, source: Source) -> None:
        self._lineage, self._source, self._request = lineage, source, lineage.request
        self._lock, self._ending = Lock(), Event()
        self._error: Exception | None = None

    def run(self, once: bool, stop: Event) -> None:
        with TemporaryDirectory(prefix="gbdtlr-stream-") as folder:
            self._checkpoint = Path(folder)
            frame = self._source.frame(self._request, self._lineage.status.progress, self._checkpoint)
            writer = frame.writeStream.foreachBatch(self._on_batch)
            writer = (
                writer.trigger(availableNow=True) if once else writer.trigger(processingTime=f"{_POLL_SECONDS} seconds")
            )
            query = writer.start(checkpointLocation=self._checkpoint.as_uri())
            try:
                while not (query.awaitTermination(_POLL_SECONDS) or stop.is_set()) and self._lineage.is_current():
                    self._publish_if_idle()
            except KeyboardInterrupt:
                stop.set()
            except StreamingQueryException as error:
                problem = f"Cannot read {self._source.name}: {cause_of(error)}. Check the source, and stream.options."
                raise self._error or UserError(problem) from None
            finally:
                self._ending.set()
                with self._lock:  # so that Spark interrupts no delivery
                    pass
                query.stop()
        self._lineage.publish(at_once=True)

    def _publish_if_idle(self) -> None:
        """What was learned too soon after the last version must not wait for more rows."""
        if self._lock.acquire(blocking=False):
            try:
                self._lineage.publish()
            finally:
                self._lock.release()

    def _on_batch(self, batch: DataFrame, number: int) -> None:
        lineage = self._lineage
        try:
            for delivery in self._source.deliveries(
                batch, number, self._request, lineage.status.progress, self._checkpoint
            ):
                with self._lock:
                    if self._ending.is_set():
                        return
                    lineage.take(delivery)
                    lineage.publish()
        except Exception as error:
            self._error = error  # Spark would hand back only its text
            raise
