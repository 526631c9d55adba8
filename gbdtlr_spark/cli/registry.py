import json
from dataclasses import asdict
from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_folder, open_output
from gbdtlr_spark.spark.session import session_for
from gbdtlr_spark.storage.registry import Registry, Version, resolve_model

_registry = click.argument("path", metavar="REGISTRY")


@click.group()
def command() -> None:
    """Keep model versions in a folder, one of them current.

    Every --model takes a registry, and means its current version.
    """


@command.command("list")
@_registry
@click.option("--json", "as_json", is_flag=True, help="Print everything that is on record, as JSON.")
@options.changes
def list_versions(path: str, as_json: bool, changes: dict[str, Any]) -> None:
    """Show the versions, oldest first, with their lineage and their NE at the gate."""
    with session_for(Config().updated(changes), path) as spark:
        versions = Registry(open_output(spark, path)).versions()
    if not versions:
        raise UserError(f"There are no versions in {path!r}. Check the path, or add one with `registry add`.")
    if as_json:
        click.echo(json.dumps([asdict(version) for version in versions], indent=2, default=str))
        return
    lines = [["version", "status", "trees", "refreshed from", "gate NE", "added"], *map(_row, versions)]
    click.echo(text_table(lines, "llllrl"))


def _row(version: Version) -> list[str]:
    entropy = version.evidence.get("metrics", {}).get("normalized_entropy")
    values = [version.name, version.status, version.trees_day, version.parent, entropy and f"{entropy:.4f}"]
    return [str(cell or "-") for cell in [*values, version.added]]


@command.command()
@_registry
@options.model
@click.option("--promote", "serve", is_flag=True, help="Also make it current, without the gate.")
@options.changes
def add(path: str, model_path: str, serve: bool, changes: dict[str, Any]) -> None:
    """Copy a model in, and print its version. This starts a registry, if there is none."""
    with session_for(Config().updated(changes), path, model_path) as spark:
        registry = Registry(open_output(spark, path))
        version = registry.add(resolve_model(open_folder(spark, model_path)))
        if serve:
            registry.promote(version)
    click.echo(version)


@command.command()
@_registry
@click.argument("version")
@options.changes
def promote(path: str, version: str, changes: dict[str, Any]) -> None:
    """Make a version current, without the gate."""
    with session_for(Config().updated(changes), path) as spark:
        Registry(open_output(spark, path)).promote(version)
    click.echo(version)


@command.command()
@_registry
@options.changes
def rollback(path: str, changes: dict[str, Any]) -> None:
    """Withdraw the current version, and print the earlier one that is served again."""
    with session_for(Config().updated(changes), path) as spark:
        version = Registry(open_output(spark, path)).roll_back()
    click.echo(version)


@command.command()
@_registry
@click.option(
    "--keep", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="How many recent versions stay."
)
@click.option("--dry-run", is_flag=True, help="Print what would be deleted, and delete nothing.")
@options.changes
def prune(path: str, keep: int, dry_run: bool, changes: dict[str, Any]) -> None:
    """Delete old versions, and print their names.

    The current version stays, and so do the last N that were added, served or published by a stream, and the
    one that a rollback would serve.
    """
    with session_for(Config().updated(changes), path) as spark:
        registry = Registry(open_output(spark, path))
        if not registry.names():
            raise UserError(f"There are no versions in {path!r}. Check the path.")
        names = registry.prune(keep, dry_run)
    for name in names:
        click.echo(name)
