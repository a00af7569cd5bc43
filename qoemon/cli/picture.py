"""`qoemon picture`"""

import json
import sys
from pathlib import Path

import click

from qoemon.errors import UserError
from qoemon.text import printable

_NO_SCORE = "too small or too empty to judge"
_TELLING = 1.0


@click.command("picture")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--every",
    type=click.FloatRange(0),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="Time between a video's scored frames; 0 scores them all.",
)
@click.option(
    "--model",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A model from `qoemon train picture`, in place of the shipped one.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def command(files: tuple[str, ...], every: float, model: Path | None, as_json: bool) -> None:
    """Score images, and sampled frames of video files, from 1 to 5.

    A file that cannot be read is named and skipped, and makes the exit status 1.
    """
    from qoemon.pictures.files import sampled_frames
    from qoemon.pictures.model import PictureModel

    scorer = PictureModel(model)
    failed = False
    for file in files:
        try:
            for sample, (time, frame, qp) in enumerate(sampled_frames(Path(file), every)):
                mos, loss = scorer.judge(frame, sample, qp) or (None, None)
                click.echo((_json_line if as_json else _text_line)(file, time, mos, loss))
        except UserError as error:
            click.echo(f"qoemon: {printable(str(error))}", err=True)
            failed = True
    if failed:
        sys.exit(1)


def _json_line(file: str, time: float | None, mos: float | None, loss: float | None) -> str:
    fields: dict[str, object] = {"file": file}
    if time is not None:
        fields["time"] = round(time, 3)
    fields["frame_mos"] = mos and round(mos, 3)
    fields["picture_loss"] = loss and round(loss, 3)
    if mos is None:
        fields["reason"] = _NO_SCORE
    return json.dumps(fields)


def _text_line(file: str, time: float | None, mos: float | None, loss: float | None) -> str:
    place = printable(file) + ("" if time is None else f" at {time:.2f} s")
    if mos is None:
        return f"   -  {place}: {_NO_SCORE}"
    lost = f" ({loss:.1f} lost to coding, scaling or loss)" if loss and loss >= _TELLING else ""
    return f"{mos:.2f}  {place}{lost}"
