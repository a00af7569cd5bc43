"""`qoemon analyze`"""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qoemon.allocator import tune_for_batches
from qoemon.cli.analyze_output import Output, name_of
from qoemon.counters import Counters
from qoemon.errors import UserError

if TYPE_CHECKING:
    from qoemon.engine import Engine
    from qoemon.scoring.score import Score

_LONG_FILE_BYTES = 16 << 20
_FILE = click.Path(path_type=Path)


@click.command("analyze")
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line a stream and window.")
@click.option("--html", type=_FILE, metavar="OUT", help="Also write a report, as one HTML file.")
@click.option("--show-identities", is_flag=True, help="Put names and addresses in the report.")
@click.option("--gateway", multiple=True, metavar="IP", help="An address of the gateway.")
@click.option("--sdp", multiple=True, type=_FILE, metavar="FILE", help="SDP to name the codecs.")
@click.option("--payload-type", multiple=True, metavar="N=CODEC", help="Such as 96=h264.")
@click.option("--pictures/--no-pictures", default=True, help="Decode plain video and score it.")
@click.option("--narx-model", type=_FILE, envvar="QOEMON_NARX_MODEL", help="Your own model.")
@click.option("--picture-model", type=_FILE, envvar="QOEMON_PICTURE_MODEL", help="Your own model.")
def command(
    file: str, as_json: bool, html: Path | None, show_identities: bool, **options: Any
) -> None:
    """Score the calls in a pcap or pcapng FILE, gzipped or not; - is standard input."""
    from qoemon.bridge import Bridge

    output, counters = Output([file], as_json, html, show_identities), Counters()
    warnings: list[str] = []
    with _engine(counters, **options) as engine:
        scores = _scores(file, engine, counters, as_json and sys.stdout.isatty(), warnings)
        for update in Bridge().in_order(scores):
            output.add(update)
    output.finish(counters, warnings)


@contextlib.contextmanager
def _engine(
    counters: Counters,
    gateway: tuple[str, ...],
    sdp: tuple[Path, ...],
    payload_type: tuple[str, ...],
    pictures: bool,
    narx_model: Path | None,
    picture_model: Path | None,
) -> Iterator["Engine"]:
    from qoemon.engine import Engine
    from qoemon.formats import declared_formats
    from qoemon.pictures.replay import ReplayPictures
    from qoemon.scoring.narx import Narx
    from qoemon.tracking.tracker import TrackerOptions
    from qoemon.wire.datagrams import host_number

    try:
        hosts = frozenset(map(host_number, gateway))
    except ValueError as error:
        raise UserError(f"--gateway: {error}") from error
    options = TrackerOptions(gateway_hosts=hosts, payload_types=declared_formats(payload_type, sdp))
    with contextlib.ExitStack() as stack:
        decoder = None
        if pictures:
            decoder = stack.enter_context(
                contextlib.closing(ReplayPictures(picture_model, counters))
            )
        tune_for_batches()
        yield Engine(Narx(narx_model), options, counters, decoder)


def _scores(
    file: str, engine: "Engine", counters: Counters, quiet: bool, warnings: list[str]
) -> Iterator["Score"]:
    from qoemon.analysis import analyze
    from qoemon.sources.file import Batch, CaptureFile

    def with_progress(capture: CaptureFile, opened: io.BufferedReader) -> Iterator[Batch]:
        size = os.fstat(opened.fileno()).st_size
        hidden = quiet or size < _LONG_FILE_BYTES or not sys.stderr.isatty()
        with click.progressbar(length=size, file=sys.stderr, hidden=hidden) as bar:
            for batch in capture:
                yield batch
                bar.update(0 if hidden else opened.tell() - bar.pos)

    try:
        opened = open(0 if file == "-" else file, "rb")  # noqa: SIM115, PTH123
    except OSError as error:
        raise UserError(f"cannot read {name_of(file)}: {error.strerror}") from error
    with opened:
        capture = CaptureFile(opened, name_of(file))
        yield from analyze(with_progress(capture, opened), engine, counters)
    warnings += capture.warnings
