"""`qoemon audit`"""

import json
from collections import Counter

import click

from qoemon.errors import UserError
from qoemon.text import printable


@click.command("audit")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--gateway", multiple=True, metavar="IP", help="An address of the gateway.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each rule.")
def command(files: tuple[str, ...], gateway: tuple[str, ...], as_json: bool) -> None:
    """Say how well each rule agrees with what browsers report.

    Give a capture or a gateway's events, and the statistics of some browsers in the same calls.
    """
    from qoemon.experience.audit import AGREED, CONTRADICTED, MISSED, NO_RULE

    results = _results(files, gateway)
    if not results:
        raise UserError(
            "no stream is covered both by a browser's statistics and by a capture or a gateway's"
            " events, so there is nothing to compare"
        )
    rules = sorted({rule for rule, _ in results}, key=lambda it: -results[it, CONTRADICTED])
    if as_json:
        for rule in rules:
            counts = {each: results[rule, each] for each in (AGREED, CONTRADICTED, MISSED)}
            click.echo(json.dumps({"rule": rule} | counts))
        return
    click.echo(f"{'rule':<22}{'windows':>8}{'browsers agreed':>17}{'contradicted':>14}")
    for rule in [each for each in rules if each != NO_RULE]:
        agreed, wrong = results[rule, AGREED], results[rule, CONTRADICTED]
        click.echo(f"{rule:<22}{agreed + wrong:>8}{agreed / (agreed + wrong):>17.0%}{wrong:>14}")
    calm, missed = results[NO_RULE, AGREED], results[NO_RULE, MISSED]
    click.echo(
        f"\nNo rule found a freeze in {calm + missed} windows. In {missed} of them, the browser"
        " froze for a second or more."
    )


def _results(files: tuple[str, ...], gateway: tuple[str, ...]) -> Counter[tuple[str, str]]:
    from qoemon.analysis import Analysis
    from qoemon.counters import Counters
    from qoemon.engine import Engine, Options
    from qoemon.sources.input_file import InputFile
    from qoemon.wire.datagrams import host_number

    try:
        options = Options(gateway_hosts=frozenset(map(host_number, gateway)))
    except ValueError as error:
        raise UserError(f"--gateway: {error}") from error
    counters = Counters()
    analysis = Analysis([InputFile(each) for each in dict.fromkeys(files)], counters)
    for _ in analysis.updates(Engine(None, options, counters)):
        pass
    for warning in analysis.warnings:
        click.echo(f"qoemon: warning: {printable(warning)}", err=True)
    return counters.rule_checks
