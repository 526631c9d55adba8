import json

import click

from gbdtlr_spark.settings.config import described_keys


def settings_table() -> str:
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in described_keys():
        default = "" if field.default in (None, (), {}) else f"`{json.dumps(field.default, default=str)}`"
        lines.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(lines)


@click.command()
def command() -> None:
    """List every setting, for --set or a config file."""
    click.echo(settings_table())
