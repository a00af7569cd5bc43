"""`qoemon analyze`"""

import contextlib
import io
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qoemon.allocator import tune_for_batches
from qoemon.counters import Counters
from qoemon.diagnosis import diagnose
from qoemon.errors import UserError
from qoemon.text import printable

if TYPE_CHECKING:
    from qoemon.engine import Engine
    from qoemon.export.report import Report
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
    from qoemon.export.records import score_record
    from qoemon.export.summary import StreamSummary, summary_table

    report = _report(file, html, show_identities) if html else None
    counters, scored, unscored = Counters(), 0, Counter[str]()
    summaries: dict[str, StreamSummary] = {}
    warnings: list[str] = []
    with _engine(counters, **options) as engine:
        for score in _scores(file, engine, counters, as_json and sys.stdout.isatty(), warnings):
            scored += score.mos is not None
            unscored[score.reason] += score.mos is None
            if report:
                report.add(score)
            if as_json:
                sys.stdout.write(json.dumps(score_record(score, with_identity=True)) + "\n")
            else:
                if (stream := score.window.stream) not in summaries:
                    summaries[stream] = StreamSummary(score)
                summaries[stream].add(score)
    for warning in warnings:
        _say(f"warning: {warning}")
    if summaries:
        click.echo(summary_table(summaries.values()))
    if not scored and not +unscored:
        _say(f"no calls were found in {_name(file)}")
    faults = counters.rejects + counters.drops
    findings = list(diagnose(faults, bool(counters.inputs), scored, +unscored).values())
    for text in findings:
        _say(text)
    if report and html:
        # A file is often named after the caller.
        named = f"{_name(file)} is "
        notices = [warning.replace(named, "The capture is ") for warning in warnings] + findings
        try:
            html.write_text(report.html(notices), encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {html}: {error.strerror}") from error


def _report(file: str, html: Path, show_identities: bool) -> "Report":
    """Refuses now what could only fail, or do harm, after a long analysis."""
    from qoemon.export.report import Report

    if str(html) == "-" or os.path.isdir(html) or not os.path.isdir(html.parent):  # noqa: PTH112
        raise UserError(f"--html: {html} is not a file in a folder that exists")
    with contextlib.suppress(OSError):
        if os.path.samestat(html.stat(), os.stat(0 if file == "-" else file)):  # noqa: PTH116
            raise UserError(f"--html: {html} is the capture itself")
    return Report(show_identities)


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
        raise UserError(f"cannot read {_name(file)}: {error.strerror}") from error
    with opened:
        capture = CaptureFile(opened, _name(file))
        yield from analyze(with_progress(capture, opened), engine, counters)
    warnings += capture.warnings


def _name(file: str) -> str:
    return "standard input" if file == "-" else file


def _say(text: str) -> None:
    click.echo(f"qoemon: {printable(text)}", err=True)
