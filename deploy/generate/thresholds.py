"""Every number that an alert depends on. A TOML file of these names sets them."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from qoemon.errors import UserError
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.text_files import read_text

Mos = Annotated[float, Field(ge=1, le=5)]
Points = Annotated[float, Field(gt=0, le=4)]
Share = Annotated[float, Field(gt=0, le=1)]
Span = Annotated[int, Field(ge=10)]
Wait = Annotated[int, Field(ge=0)]


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    job: str = Field(default="qoemon", pattern=r"^[\w./-]+$")
    """The `job` label of qoemon's targets."""
    runbook_url: str = "docs/alerts.md"
    """Where the people on call can read that file."""

    poor_mos: float = Field(default=POOR_BELOW, gt=1, le=5, multiple_of=0.25)
    """It must be a bound of the histogram."""
    good_mos: Mos = GOOD_FROM
    poor_frame_mos: Mos = POOR_BELOW
    picture_loss: Points = 1.0

    # A stream's condition must hold for a share of a span, and then go on doing so.
    stream_span_seconds: Span = 120
    stream_span_share: Share = 0.75
    stream_for_seconds: Wait = 60
    stream_drop_mos: Points = 1.0
    stream_past_seconds: Span = 900
    stream_least_past_seconds: Span = 180

    gateway_poor_seconds: PositiveInt = 30
    """Of the span, for the average stream. Browsers give up on a dead gateway after about 30 s."""
    gateway_span_seconds: Span = 120
    gateway_for_seconds: Wait = 0

    fewest_streams: PositiveInt = 20
    """Among fewer, one person's bad Wi-Fi would speak for the gateway."""
    poor_share: Share = 0.25
    fleet_drop_mos: Points = 0.5
    fleet_span_seconds: Span = 120
    fleet_for_seconds: Wait = 180
    fleet_past_seconds: Span = 3600

    failed_join_share: Share = 0.1
    one_way_share: Share = 0.05
    """Of joins and SIP calls that had media one way, or none."""
    fewest_bad_joins: PositiveInt = 5
    joins_span_seconds: Span = 600
    joins_for_seconds: Wait = 120

    silent_for_seconds: Wait = 600
    lately_busy_seconds: Span = 3 * 3600
    dropping_for_seconds: Wait = 300
    down_for_seconds: Wait = 300
    unscraped_for_seconds: Wait = 900


def read_thresholds(file: Path) -> Thresholds:
    try:
        return Thresholds(**tomllib.loads(read_text(file, most_mib=1)))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file} is not valid TOML: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "extra_forbidden"
        problem = "no such threshold; --list gives them" if unknown else first["msg"]
        raise UserError(f"{file}: {first['loc'][0]}: {problem}") from error
