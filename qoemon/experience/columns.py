"""Turns the ledger's tables into the columns of `Windows`."""

from math import nan
from typing import Any

from qoemon.experience.activity import VideoActivity, audio_problem, is_stalled
from qoemon.experience.evidence import Leg, Ways, Weighed, weigh
from qoemon.experience.features import Feature, put_audio_features
from qoemon.experience.figures import (
    OfStream,
    OfTrack,
    delay_seconds,
    evidence_of,
    limitation_of,
    put_lip_sync,
    put_reported,
    put_stream,
    put_track,
    put_where_lost,
    round_trip_seconds,
)
from qoemon.ledger.closing import Closed
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.native import FloatView, TableRow, fmax
from qoemon.windows import (
    NO_MEDIA,
    STILL_PICTURE,
    TOO_FEW_PACKETS,
    Layout,
    Windows,
    recalled,
    upstream_places,
    words,
)

_LAYOUTS = (
    Layout(OfStream, flags=OfStream.ESTIMATED),
    Layout(OfTrack, "video.", OfTrack.PRESENT),
    Layout(OfTrack, "audio.", OfTrack.PRESENT),
    Layout(Feature, "features."),
)


class _Batch:
    """The streams whose window has just closed."""

    _legs: list[Leg]
    _activities: list[VideoActivity]
    _video_ways: Ways
    _audio_ways: Ways
    _videos: list[Weighed]
    _audios: list[Weighed]
    _stream: TableRow
    _video: TableRow
    _audio: TableRow
    _features: TableRow

    def __init__(self, windows: Windows, closed: Closed, activities: list[VideoActivity]) -> None:
        self._legs, self._activities = _legs_of(windows), activities
        self._video_ways = Ways(closed.tables, VIDEO, len(activities))
        self._audio_ways = Ways(closed.tables, AUDIO, len(activities))
        self._videos = weigh(self._video_ways, self._legs)
        self._audios = weigh(self._audio_ways, self._legs)

    def add_to(self, columns: dict[str, Any]) -> None:
        count = len(self._legs)
        tables = [layout.blank(count) for layout in _LAYOUTS]
        self._stream, self._video, self._audio, self._features = map(TableRow, tables)
        columns["limitation"] = words(self._judge_videos(columns))
        problems, evidence = [], []
        for place in range(count):
            self._move_to(place)
            problems.append(self._put(place))
            evidence.append(evidence_of(self._videos[place], self._audios[place]))
        columns["problem"], columns["evidence"] = words(problems), words(evidence)
        for layout, table in zip(_LAYOUTS, tables, strict=True):
            layout.write(columns, table)

    def _move_to(self, place: int) -> None:
        self._video_ways.move_to(place)
        self._audio_ways.move_to(place)
        self._stream.at = self._video.at = self._audio.at = self._features.at = place

    def _judge_videos(self, columns: dict[str, Any]) -> list[str | None]:
        """Returns what each one's sender says that it is limited by."""
        decoded: FloatView = columns["video.quantiser"]
        codecs: list[str | None] = columns["video.codec"].tolist()
        screens: list[bool] = columns["video.screen"].tolist()
        out, limitations = self._stream, []
        for place in range(len(codecs)):
            self._move_to(place)
            put_reported(out, self._video_ways, codecs[place], decoded[place])
            limitations.append(limitation := limitation_of(self._video_ways.browser))
            activity: VideoActivity = self._activities[place]
            audio: Weighed = self._audios[place]
            activity.judge(
                self._videos[place],
                audio.best,
                screens[place],
                limitation is not None,
                out.get(OfStream.VIDEO_QUANTISER),
                out.get(OfStream.VIDEO_KEYFRAME_REQUESTS),
            )
        return limitations

    def _put(self, place: int) -> str | None:
        """Returns why the window can be scored by neither track, if so."""
        video: Weighed = self._videos[place]
        audio: Weighed = self._audios[place]
        leg: Leg = self._legs[place]
        activity: VideoActivity = self._activities[place]
        of_video = NO_MEDIA if video.muted else activity.problem
        of_audio = NO_MEDIA if audio.muted else audio_problem(audio)
        upstream_rtt = nan
        if leg.upstream >= 0:
            above: VideoActivity = self._activities[leg.upstream]
            # A picture that rests as it is sent has few frames for every viewer, on any link.
            if of_video is None and above.problem == STILL_PICTURE and not is_stalled(video.best):
                of_video = STILL_PICTURE
            upstream_rtt = self._round_trip(leg.upstream)
        sees: bool = of_video is None
        # Good audio says nothing for a video that is being sent and cannot be judged.
        hears: bool = of_audio is None and (
            sees or of_video in (NO_MEDIA, STILL_PICTURE, TOO_FEW_PACKETS)
        )
        out = self._stream
        put_track(self._video, video, sees)
        put_track(self._audio, audio, hears)
        put_stream(out, video, audio)
        put_where_lost(out, self._video_ways, self._audio_ways, audio.by_browser)
        buffer = fmax(
            video.best.buffer_seconds if sees else nan, audio.best.buffer_seconds if hears else nan
        )
        out.put(
            OfStream.DELAY_SECONDS, delay_seconds(self._round_trip(place), upstream_rtt, buffer)
        )
        activity.finish(video.best, of_video == STILL_PICTURE, sees, self._features)
        if sees:
            put_audio_features(self._features, audio.best, hears)
        if sees and hears:
            put_lip_sync(out, self._video_ways.packets, self._audio_ways.packets)
        if sees or hears:
            return None
        return of_audio if of_video == NO_MEDIA else of_video

    def _round_trip(self, place: int) -> float:
        video: Weighed = self._videos[place]
        audio: Weighed = self._audios[place]
        return round_trip_seconds(video.best, audio.best)


def _legs_of(windows: Windows) -> list[Leg]:
    legs: list[Leg] = []
    places: list[int] = upstream_places(windows)
    for direction in windows["direction"].tolist():
        leg = Leg()
        leg.uplink, leg.downlink = direction == "uplink", direction == "downlink"
        leg.upstream = places[len(legs)]
        legs.append(leg)
    for leg in legs:
        if leg.upstream >= 0:
            above: Leg = legs[leg.upstream]
            above.has_viewers = True
    return legs


class Experience:
    _activities: list[VideoActivity | None]
    """By row."""

    def __init__(self) -> None:
        self._activities = []

    def add(self, windows: Windows, closed: Closed) -> None:
        columns = windows.columns
        columns["video.codec"], columns["audio.codec"] = closed.codecs[VIDEO], closed.codecs[AUDIO]
        _Batch(windows, closed, recalled(self._activities, columns, VideoActivity)).add_to(columns)
