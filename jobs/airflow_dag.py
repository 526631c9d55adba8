"""The daily loop as an Airflow 3 DAG, set up from the TOML file that GBDTLR_CONFIG names.

    wait_for_data -> update -> outcome -> promoted | rejected | unchanged
                            -> score
                            -> check_age

Link this file into Airflow's DAG folder. It runs in Airflow's environment, so it never imports gbdtlr_spark:
the jobs make every decision, and leave a record of it in the registry. See docs/operations.md.
"""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import uuid
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.common.compat.sdk import (  # each release of Airflow 3 keeps these in another module
    AirflowFailException,
    AirflowNotFoundException,
    AirflowSkipException,
    BaseHook,
)
from airflow.sdk import DAG, Context, get_current_context, task
from airflow.timetables.interval import CronDataIntervalTimetable
from fsspec.core import url_to_fs

if sys.version_info >= (3, 11):
    import tomllib  # noqa: TID251
else:
    import tomli as tomllib

JOBS = Path(__file__).resolve().parent
CONFIG = Path(os.environ.get("GBDTLR_CONFIG", JOBS.parent / "conf" / "daily.toml")).resolve()
SETTINGS = tomllib.loads(CONFIG.read_text(encoding="utf-8-sig"))

log = logging.getLogger(__name__)


def required(key: str) -> Any:
    value = SETTINGS
    for part in key.split("."):
        if part not in value:
            raise ValueError(f"The DAG needs the setting {key} in {CONFIG}. See conf/daily.toml.")
        value = value[part]
    return value


def required_path(key: str) -> str:
    path = required(key)
    if not (path.startswith("/") or ":/" in path):
        raise ValueError(
            f"Setting {key} is {path!r} in {CONFIG}, but tasks share no working directory. "
            "Give an absolute path or a URI."
        )
    return path.rstrip("/")


REGISTRY = required_path("pipeline.registry")
CONNECTION = required("pipeline.airflow.connection")
CONF = {
    key if key.startswith("spark.") else f"spark.{key}": str(value).lower() if isinstance(value, bool) else str(value)
    for key, value in SETTINGS.get("spark", {}).items()
}


def run_date(context: Context) -> date:
    """The day whose rows a run is about: its logical date, but never a day that had not ended when it was triggered."""
    run = context["dag_run"]
    yesterday = run.run_after - timedelta(days=1)
    return min((run.logical_date or yesterday).date(), yesterday.date())


def spark_connection() -> Any:
    """Looks it up, because the operator would take a missing one to mean YARN."""
    try:
        connection = BaseHook.get_connection(CONNECTION)
    except AirflowNotFoundException:
        return None
    return connection if connection.host else None


def is_for_hadoop(uri: str) -> bool:
    """On YARN, Spark takes a plain path for one on HDFS, where fsspec would look on the local disk."""
    if not uri.startswith("/"):
        return uri.startswith(("hdfs:", "viewfs:")) and bool(shutil.which("hdfs"))
    on_yarn = getattr(spark_connection(), "host", None) == "yarn"
    if on_yarn and not shutil.which("hdfs"):
        raise AirflowFailException(f"On YARN, {uri} is on HDFS. Put `hdfs` on PATH, or give a whole URI in {CONFIG}.")
    return on_yarn


def read(uri: str) -> bytes | None:
    """A file's content, or None if there is none. A folder has none to give, but counts."""
    if is_for_hadoop(uri):
        done = subprocess.run(["hdfs", "dfs", "-cat", uri], capture_output=True, check=False)
        if b"No such file or directory" in done.stderr:
            return None
        if done.returncode and b"Is a directory" not in done.stderr:
            raise RuntimeError(f"Cannot read {uri}: {done.stderr.decode(errors='replace')[-500:]}")
        return done.stdout
    file_system, path = url_to_fs(uri)
    file_system.invalidate_cache()
    if not file_system.exists(path):
        return None
    return b"" if file_system.isdir(path) else file_system.cat_file(path)


class DailyJob(SparkSubmitOperator):
    """Submit `gbdtlr daily <task id>`, and return the record that it leaves in the registry."""

    template_fields = ()  # values from the config are text, never Jinja

    def __init__(self, **kwargs: Any) -> None:
        # Only an operator that knows of cluster mode stops the YARN application when its task is killed.
        super().__init__(conn_id=CONNECTION, deploy_mode=CONF.get("spark.submit.deployMode"), **kwargs)
        # A retry must submit again, and the job itself picks up where it stopped. The provider's name for this
        # changed in 6.2, and older ones refuse either as an argument.
        self.durable = self.reconnect_on_retry = False

    def execute(self, context: Context) -> dict[str, Any]:
        if (connection := spark_connection()) is None:
            raise AirflowFailException(
                f"Airflow has no connection {CONNECTION!r} with a host, so nothing was submitted. Add it, with the "
                f"Spark master as its host, or correct pipeline.airflow.connection in {CONFIG}."
            )
        day, attempt, config = run_date(context), uuid.uuid4().hex, str(CONFIG)
        self.application, self.conf = str(JOBS / "daily.py"), dict(CONF)
        self.name = f"{self.dag_id}-{self.task_id}-{day}"
        if CONF.get("spark.submit.deployMode", connection.extra_dejson.get("deploy-mode")) == "cluster":
            if re.search(r"[,#*?[{]", config):
                raise AirflowFailException(f"Spark would misread the path {config}. Give it none of , # * ? [ and {{.")
            self.files = ",".join(filter(None, [CONF.get("spark.files"), config]))  # the driver gets a copy
            config = CONFIG.name
        self.application_args = [self.task_id, config, "--date", str(day), "--attempt", attempt]
        super().execute(context)
        return self.proof_of_work(day, attempt)

    def on_kill(self) -> None:
        """Airflow kills a task's whole process group within seconds, and with it the operator's own `yarn` command."""
        if (application := getattr(self._hook, "_yarn_application_id", None)) and shutil.which("yarn"):
            silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            subprocess.Popen(["yarn", "application", "-kill", application], start_new_session=True, **silent)
        super().on_kill()

    def proof_of_work(self, day: date, attempt: str) -> dict[str, Any]:
        """An exit code of 0 proves little: in cluster mode it may be the launcher's, not the job's."""
        path = f"{REGISTRY}/runs/{day}/{self.task_id}.json"
        record = json.loads(read(path) or "{}")
        if record.get("attempt") != attempt:
            raise RuntimeError(
                f"spark-submit exited with 0, but this attempt did not write {path}. Read the driver's log, "
                "and check that Spark and Airflow mean the same place by pipeline.registry."
            )
        manifest = f"{REGISTRY}/versions/{record['current']}/manifest.json"
        if record["current"] and read(manifest) is None:
            raise RuntimeError(
                f"spark-submit exited with 0, but {manifest} is missing, so no model is being served. "
                "Restore that version, or run `gbdtlr registry rollback`."
            )
        return record


class ScoreJob(DailyJob):
    def execute(self, context: Context) -> dict[str, Any]:
        if not context["ti"].xcom_pull(task_ids="update")["current"]:
            raise AirflowSkipException("No model has passed the gate yet, so there is none to score with.")
        return super().execute(context)


@task.sensor(poke_interval=300, mode="reschedule")
def wait_for_data() -> bool:
    day, ready = run_date(get_current_context()), required_path("pipeline.airflow.ready")
    marker = ready.replace("{date}", day.isoformat()).replace("{yyyymmdd}", day.strftime("%Y%m%d"))
    log.info("Looking for %s", marker)
    return read(marker) is not None


def update_record() -> dict[str, Any]:
    # Not passed as an argument, which Airflow would render as a template, and the record quotes the data.
    return get_current_context()["ti"].xcom_pull(task_ids="update")


@task.branch
def outcome() -> str:
    return update_record()["outcome"]


@task
def announce() -> None:
    """One task for each outcome, so that the grid shows which it was, and each can have its own callback."""
    record = update_record()
    for reason in record["reasons"]:
        log.warning("%s", reason)
    log.info("Outcome: %s. The current version is %s.", record["outcome"], record["current"])


@task(retries=0)
def check_age() -> None:
    """One rejection is the gate at work. Several in a row need a person."""
    record = update_record()
    if record["stale"]:
        served = f"{record['current']} is older than pipeline.max_age_days" if record["current"] else None
        raise AirflowFailException(f"{served or 'No model is served'}. {' '.join(record['reasons'])}")


with DAG(
    dag_id=f"gbdtlr_{CONFIG.stem}",
    doc_md=__doc__,
    schedule=CronDataIntervalTimetable(required("pipeline.airflow.schedule"), timezone="UTC"),
    catchup=False,  # the next run learns from the days that were missed
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=5)},
) as dag:
    update = DailyJob(task_id="update")
    if "ready" in required("pipeline.airflow"):  # Delta and Iceberg tables have no such file
        required_path("pipeline.airflow.ready")
        wait_for_data.override(timeout=3600 * required("pipeline.airflow.wait_hours"))() >> update
    update >> check_age()
    update >> outcome() >> [announce.override(task_id=name)() for name in ("promoted", "rejected", "unchanged")]
    if SETTINGS["pipeline"].get("scores"):
        update >> ScoreJob(task_id="score")
