"""`qoemon mediasoup-module`"""

from importlib.resources import files

import click


@click.command("mediasoup-module")
@click.option("--types", is_flag=True, help="Print its TypeScript declarations, qoemon.d.cts.")
def command(types: bool) -> None:
    """Print the Node module for a mediasoup application.

    Save it beside the application's code: qoemon mediasoup-module > qoemon.cjs
    """
    name = "qoemon.d.cts" if types else "qoemon.cjs"
    click.echo((files("qoemon.sources.mediasoup") / name).read_bytes(), nl=False)
