"""`qoemon analyze`"""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qoemon.allocator import tune_for_batches
from qoemon.cli.analyze_output import Output
from qoemon.cli.analyze_store import Destination
from qoemon.cli.options import config_option, settings_from
from qoemon.counters import Counters
from qoemon.errors import UserError

if TYPE_CHECKING:
    from qoemon.engine import Engine

_LONG_FILE_BYTES = 16 << 20
_FILE = click.Path(path_type=Path)


@click.command("analyze")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line a stream and window.")
@click.option("--calls", is_flag=True, help="Print the calls, as `qoemon calls` does, with names.")
@click.option("--explain", is_flag=True, help="List every finding, with its rule and the evidence.")
@click.option("--history", metavar="PATH_OR_URL", help="Also add the calls to this store.")
@config_option
@click.option("--html", type=_FILE, metavar="OUT", help="Also write a report, as one HTML file.")
@click.option("--show-identities", is_flag=True, help="Put names in the report and the store.")
@click.option("--gateway", multiple=True, metavar="IP", help="An address of the gateway.")
@click.option("--sdp", multiple=True, type=_FILE, metavar="FILE", help="SDP to name the codecs.")
@click.option("--payload-type", multiple=True, metavar="N=CODEC", help="Such as 96=h264.")
@click.option("--pictures/--no-pictures", default=True, help="Decode plain video and score it.")
@click.option("--narx-model", type=_FILE, envvar="QOEMON_NARX_MODEL", help="Your own model.")
@click.option("--picture-model", type=_FILE, envvar="QOEMON_PICTURE_MODEL", help="Your own model.")
def command(
    files: tuple[str, ...],
    as_json: bool,
    calls: bool,
    explain: bool,
    history: str | None,
    config: Path | None,
    html: Path | None,
    show_identities: bool,
    **options: Any,
) -> None:
    """Score the calls in captures, in Janus's and mediasoup's posts, and in browsers' statistics.

    A FILE may be a browser's dump, and may be packed; - is standard input.
    Ctrl-C gives the results so far.
    """
    from qoemon.analysis import Analysis
    from qoemon.sources.input_file import InputFile

    files = tuple(dict.fromkeys(files))
    given = {"history": history, "show_identities": show_identities or None}
    store = Destination(settings_from(config, given), files) if history else None
    output, counters = (
        Output(files, as_json, calls, explain, html, show_identities, store),
        Counters(),
    )
    id_key = store.id_key if store else b""
    with _interruption() as stop, _engine(counters, id_key, **options) as engine:
        opened = [InputFile(each, stop=stop) for each in files]
        analysis = Analysis([each for each in opened if each.head or not stop.is_set()], counters)
        size = sum(each.size for each in opened)
        quiet = size < _LONG_FILE_BYTES or (as_json and sys.stdout.isatty())
        hidden = quiet or not sys.stderr.isatty()
        with click.progressbar(length=size, file=sys.stderr, hidden=hidden) as bar:
            for update in analysis.updates(engine):
                output.add(update)
                if not hidden:
                    bar.update(sum(each.position for each in opened) - bar.pos)
    interrupted = ["interrupted: these are the results so far"] * stop.is_set()
    output.finish(counters, analysis.warnings + interrupted)


@contextlib.contextmanager
def _interruption() -> Iterator[threading.Event]:
    """The first Ctrl-C ends the input, and a second ends the command."""
    stop = threading.Event()

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def _engine(
    counters: Counters,
    id_key: bytes,
    gateway: tuple[str, ...],
    sdp: tuple[Path, ...],
    payload_type: tuple[str, ...],
    pictures: bool,
    narx_model: Path | None,
    picture_model: Path | None,
) -> Iterator["Engine"]:
    from qoemon.engine import Engine, Options
    from qoemon.formats import declared_formats
    from qoemon.pictures.replay import ReplayPictures
    from qoemon.scoring.scorer import Scorer
    from qoemon.wire.datagrams import host_number

    try:
        hosts = frozenset(map(host_number, gateway))
    except ValueError as error:
        raise UserError(f"--gateway: {error}") from error
    options = Options(
        id_key=id_key, gateway_hosts=hosts, payload_types=declared_formats(payload_type, sdp)
    )
    with contextlib.ExitStack() as stack:
        decoder = None
        if pictures:
            decoder = stack.enter_context(
                contextlib.closing(ReplayPictures(picture_model, counters))
            )
        tune_for_batches()
        yield Engine(Scorer(narx_model), options, counters, decoder)
