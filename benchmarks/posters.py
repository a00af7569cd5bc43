"""Janus and browsers as they post to a listener that may not answer. Times are Unix times."""

import contextlib
import http.client
import time

from benchmarks.loads import body

_EVENTS_A_POST, _JANUS_SECONDS, _JANUS_RETRIES = 100, 10, 5
_POST_SECONDS, _BROWSER_SECONDS, _KEPT_SECONDS = 5, 4, 25


def sleep_until(due):
    time.sleep(max(0, due - time.time()))


def _posted(port, path, content, seconds):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=seconds)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("POST", path, body(content), {"Content-Type": "application/json"})
        return bool(connection.getresponse())
    return False


def post_as_janus(port, events, until):
    """Its sample handler sends one post at a time, and gives up on each after some tries."""
    while events and time.time() < until:
        sleep_until(events[0]["timestamp"] / 1e6 + 0.05)
        due = [each for each in events[:_EVENTS_A_POST] if each["timestamp"] <= 1e6 * time.time()]
        events = events[len(due) :]
        for tries in range(_JANUS_RETRIES + 1):
            if _posted(port, "/", due, _JANUS_SECONDS):
                break
            time.sleep(0.1 * 2**tries)


def post_as_browser(port, samples, first, until):
    """As qoemon.js does for one participant."""
    done = 0
    for turn in range(int((until - first) / _POST_SECONDS) + 1):
        sleep_until(now := first + turn * _POST_SECONDS)
        due = [each for each in samples if max(done, now - _KEPT_SECONDS) < each["time"] <= now]
        if due and _posted(port, "/stats", due, _BROWSER_SECONDS):
            done = now
