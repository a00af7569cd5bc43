"""A score as JSON: the lines of `analyze`, and the streams of the API."""

from typing import Any

from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.score import Score
from qoemon.tracking.windows import TrackWindow

Record = dict[str, Any]


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def score_record(score: Score, with_identity: bool) -> Record:
    window, picture = score.window, score.window.picture
    video = None
    if window.video is not None:
        video = _track_record(window.video) | {
            "frame_rate": _rounded(window.video.frame_rate, 2),
            "width": picture and picture.width,
            "height": picture and picture.height,
            "frozen_seconds": picture and _rounded(picture.frozen_seconds, 3),
        }
    values = None if score.features is None else score.features.tolist()
    features = values and zip(FEATURE_NAMES, values, strict=True)
    record = {
        "time": window.end,
        "stream": window.stream,
        "mos": _rounded(score.mos, 3),
        "model": score.model,
        "frame_mos": _rounded(score.frame_mos, 3),
        "evidence": window.evidence,
        "reason": score.reason,
        "video": video,
        "audio": window.audio and _track_record(window.audio),
        "rtt_seconds": _rounded(window.rtt_seconds, 6),
        "features": features and {name: round(value, 5) for name, value in features},
        "source": window.source,
        "direction": window.direction,
        "estimated": window.estimated,
        "costs": {cause: round(cost, 3) for cause, cost in (score.costs or {}).items()},
        "outside_training": list(score.outside_training),
        "picture_status": picture and picture.status,
    }
    if with_identity:
        record["identity"] = window.identity._asdict()
    return record


def _track_record(track: TrackWindow) -> Record:
    return {
        "ssrc": track.ssrc,
        "codec": track.codec,
        "bitrate": None if track.bitrate is None else round(track.bitrate),
        "packets_expected": track.packets_expected,
        "packets_lost": track.packets_lost,
        "jitter_seconds": _rounded(track.jitter_seconds, 6),
    }
