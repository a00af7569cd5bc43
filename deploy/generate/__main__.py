import json
from pathlib import Path

import click

from deploy.generate.files import DEPLOY, generated_files
from deploy.generate.thresholds import Thresholds, read_thresholds
from qoemon.errors import UserError


@click.command()
@click.argument("file", type=Path, required=False)
@click.option("--out", type=Path, default=DEPLOY, help="The folder to write to; deploy/ if unsaid.")
@click.option("--list", "listing", is_flag=True, help="Print the thresholds as TOML, and stop.")
def main(file: Path | None, out: Path, listing: bool) -> None:
    """Writes the alert rules and dashboards, with the thresholds that a TOML FILE sets."""
    try:
        thresholds = read_thresholds(file) if file else Thresholds()
        if listing:
            for name, value in thresholds:
                print(f"{name} = {json.dumps(value)}")
            return
        for path, text in generated_files(thresholds, out).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            print(path)
    except (UserError, OSError) as error:
        raise click.ClickException(str(error)) from error


main()
