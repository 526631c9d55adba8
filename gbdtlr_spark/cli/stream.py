from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import load_config
from gbdtlr_spark.spark.session import open_session


@click.command()
@click.argument("config_path", metavar="[CONF.toml]", required=False)
@click.option("--model", "registry", metavar="REGISTRY", help="The registry to start from and to publish to.")
@click.option("--input", "source", metavar="SOURCE", help="A folder, a table, or kafka://HOST:PORT/TOPIC.")
@click.option("--once", is_flag=True, help="Stop once all rows that are there have been learned.")
@options.changes
def command(
    config_path: str | None, registry: str | None, source: str | None, once: bool, changes: dict[str, Any]
) -> None:
    """Learn from rows as they arrive, and publish new versions to a registry.

    Each row is learned once, however often the job is killed and started again. docs/online.md is the manual.
    """
    config = load_config(config_path).updated(changes)
    registry, source = registry or config.pipeline.registry, source or config.stream.source
    if not (registry and source):
        raise UserError("A stream needs --model and --input, or a config with pipeline.registry and stream.source.")
    with open_session(config) as spark:
        from gbdtlr_spark.workflows.stream import stream

        counts = stream(spark, config, registry, source, once)
    options.print_json(counts)
