"""The Spark session of a command. Under spark-submit, every choice that it was given stands."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.progress import finish_progress, log
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.spark.launching import launch
from gbdtlr_spark.storage.folder import local_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NEEDED = {
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # or Spark refuses the timestamps that pandas writes
    "spark.sql.variable.substitute": "false",  # or `${...}` in a table's or a column's name is expanded
}
_SQL = _NEEDED | {
    # It makes one method of a wide row's expressions, which is too long for the JVM to compile well, or at all.
    "spark.sql.codegen.wholeStage": "false",
}
_CLASSIC = _SQL | {
    "spark.app.name": "gbdtlr",
    "spark.ui.showConsoleProgress": "false",
    "spark.locality.wait.process": "30s",  # a task that runs away from its cached files has to make them again
}
_READ_BY_SPARK_SUBMIT = re.compile(
    r"spark\.(master|jars(\..+)?|submit\..+|pyspark(\.driver)?\.python|driver\.(memory.*|cores|extra.+))"
)
_METASTORE = re.compile(r".*(hive\.metastore\.|javax\.jdo\.).*")


@contextmanager
def open_session(config: Config) -> Iterator["SparkSession"]:
    _check_libraries()
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    wanted = {
        key if key.startswith("spark.") else f"spark.{key}": str(value).lower() if isinstance(value, bool) else value
        for key, value in config.spark.items()
    }
    with ExitStack() as closing:
        if (spark := SparkSession.getActiveSession()) is None:
            is_remote = "spark.remote" in wanted or "SPARK_REMOTE" in os.environ
            spark = SparkSession.builder.config(
                map={**(_SQL | wanted if is_remote else _classic(wanted))}
            ).getOrCreate()
            closing.callback(spark.stop)
        else:  # a notebook's, which is not ours to stop or to change for good
            _warn_ignored([key for key in wanted if spark.conf.get(key, None) != wanted[key]], "on that session")
            for key, value in _NEEDED.items():
                with suppress(PySparkException):  # a platform may lock the setting
                    before = str(spark.conf.get(key))
                    spark.conf.set(key, value)
                    closing.callback(spark.conf.set, key, before)
        for noisy in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            logging.getLogger(noisy).setLevel(logging.CRITICAL)
        closing.callback(finish_progress)
        with user_errors():
            yield spark


def _classic(wanted: dict[str, str]) -> dict[str, str]:
    """Starts the JVM unless spark-submit has, and returns the properties to add."""
    from pyspark import SparkConf, SparkContext

    if "PYSPARK_GATEWAY_PORT" in os.environ:
        SparkContext._ensure_initialized()
        given = dict(SparkConf().getAll())
        late = [key for key in wanted if _READ_BY_SPARK_SUBMIT.fullmatch(key)]
        _warn_ignored([key for key in late if key not in given], "with spark-submit's --conf")
        wanted = {"spark.log.level": "WARN"} | _CLASSIC | wanted
        wanted = {key: value for key, value in wanted.items() if key not in given and key not in late}
    else:
        wanted = launch(_CLASSIC | wanted)
        if not wanted.get("spark.master", "local").startswith("local"):
            wanted = {"spark.log.level": "WARN"} | wanted
    known, jvm = [*wanted, *dict(SparkConf().getAll())], SparkContext._jvm
    if "spark.sql.catalogImplementation" not in known and _has_metastore(jvm, known):
        wanted["spark.sql.catalogImplementation"] = "hive"
    return wanted


def _has_metastore(jvm: Any, keys: list[str]) -> bool:
    """Spark's shells always turn Hive on. Without a metastore, that would start one in the working directory."""
    find = jvm.Thread.currentThread().getContextClassLoader().getResource
    is_named = find("hive-site.xml") or any(map(_METASTORE.fullmatch, keys)) or os.path.isdir("metastore_db")
    return bool(is_named and find("org/apache/spark/sql/hive/HiveSessionStateBuilder.class"))


def _warn_ignored(keys: list[str], how: str) -> None:
    if keys:
        log.warning("Spark is already running, so it ignores %s in the settings. Set them %s.", listing(keys), how)


def _check_libraries() -> None:
    if find_spec("pyspark") is None:
        raise UserError("This command needs Spark. Run it through spark-submit, or install pyspark.")
    from pyspark.sql.pandas.utils import require_minimum_pandas_version, require_minimum_pyarrow_version

    try:
        require_minimum_pyarrow_version()
        require_minimum_pandas_version()
    except ImportError as error:
        raise UserError(f"This pyspark cannot run here: {error} Install that, or a pyspark that suits.") from None


@contextmanager
def session_for(config: Config, *paths: str) -> Iterator["SparkSession | None"]:
    """For commands that read no rows: Spark starts only if a path may mean something else than the local disk."""
    is_submitted = {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & set(os.environ)
    if config.spark or is_submitted or not all(map(local_path, paths)):
        with open_session(config) as spark:
            yield spark
    else:
        yield None
