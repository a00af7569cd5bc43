"""A clip that is encoded once, so that no endpoint spends time encoding during a call."""

import subprocess

from tests.support import needs

WIDTH, HEIGHT, FRAME_RATE = 640, 360, 25
H264 = ("libx264", "-preset", "ultrafast", "-profile:v", "baseline", "-sc_threshold", "0")
VP9 = ("libvpx-vp9", "-deadline", "realtime", "-cpu-used", "8")


def encode_clip(path, seconds, keyframe_seconds, video=H264, audio=True):
    sources = ["-f", "lavfi", "-i", f"testsrc2=size={WIDTH}x{HEIGHT}:rate={FRAME_RATE}"]
    if audio:
        sources += ["-f", "lavfi", "-i", "sine=sample_rate=48000", "-c:a", "libopus", "-ac", "2"]
        sources += ["-b:a", "32k", "-compression_level", "0"]
    encoding = ["-c:v", *video, "-b:v", "800k", "-g", str(keyframe_seconds * FRAME_RATE)]
    _ffmpeg(*sources, *encoding, "-threads", "1", "-t", str(seconds), path)
    return path


def repeat_clip(clip, times):
    longer = clip.with_stem(f"{clip.stem}-long")
    _ffmpeg("-stream_loop", str(times - 1), "-i", clip, "-c", "copy", longer)
    return longer


def _ffmpeg(*arguments):
    command = [needs.program("ffmpeg"), "-nostdin", "-v", "error", *arguments]
    subprocess.run(command, check=True, timeout=120)
