"""What `qoemon analyze` prints and writes."""

import contextlib
import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qoemon.counters import Counters
from qoemon.diagnosis import diagnose
from qoemon.errors import UserError
from qoemon.text import printable

if TYPE_CHECKING:
    from qoemon.cli.analyze_store import Destination
    from qoemon.windows import Update


class Output:
    def __init__(
        self,
        files: Sequence[str],
        as_json: bool,
        calls: bool,
        explain: bool,
        html: Path | None,
        show_identities: bool,
        store: "Destination | None",
    ) -> None:
        from qoemon.export.explanation import Explanation
        from qoemon.export.ids import CallIds
        from qoemon.export.summary import Summary

        table = Explanation() if explain else Summary()
        self._replay = self._named = self._verdicts = None
        if html or calls:
            from qoemon.history.replay import Replay
        if calls:
            self._named = Replay(True, dimensions=store.dimensions if store else None)
        elif not as_json:
            from qoemon.history.verdicts import Verdicts

            self._verdicts = Verdicts()
        if html:
            check_report_place(html, files)
            self._replay = Replay(show_identities)
        self._files, self._as_json, self._html, self._store = files, as_json, html, store
        self._summary, self._calls = None if calls else table, CallIds()
        self._scored, self._unscored = 0, Counter[str]()

    def add(self, update: "Update") -> None:
        import numpy as np

        from qoemon.export.records import json_lines

        for each in (self._replay, self._named, self._verdicts, self._store):
            if each:
                each.apply(update)
        if not (windows := update.windows):
            return
        unscored = np.isnan(windows["mos"])
        self._scored += len(windows) - int(unscored.sum())
        self._unscored.update(windows["reason"][unscored].tolist())
        if self._summary is None:
            return
        if self._as_json:
            sys.stdout.buffer.write(json_lines(windows, call=self._calls.of_all(windows)))
            sys.stdout.buffer.flush()
        else:
            self._summary.add(windows)

    def finish(self, counters: Counters, warnings: Sequence[str]) -> None:
        for warning in warnings:
            _say(f"warning: {warning}")
        calls = self._named.archive().calls() if self._named else []
        if self._as_json:
            sys.stdout.writelines(json.dumps(call) + "\n" for call in calls)
        elif calls:
            from qoemon.history.tables import calls_table

            click.echo(calls_table(calls))
        texts = [each.text() for each in (self._verdicts, self._summary) if each]
        if text := "\n\n".join(filter(None, texts)):
            click.echo(text)
        if self._store:
            _say(self._store.finish())
        if not (self._scored or self._unscored or calls or text):
            _say(f"no calls were found in {', '.join(map(name_of, self._files))}")
        faults = counters.rejects + counters.drops
        # A refused or silent call is a result, though it has no window.
        unanswered = bool(counters.inputs) and bool(self._unscored or not (calls or text))
        findings = diagnose(faults, unanswered, self._scored, self._unscored).values()
        for text in findings:
            _say(text)
        if self._replay and self._html:
            from qoemon.export.report import report_html

            notices = [*map(self._unnamed, warnings), *findings]
            write_report(self._html, report_html(self._replay.archive(), notices))

    def _unnamed(self, warning: str) -> str:
        """A file is often named after the caller."""
        for number, file in sorted(enumerate(self._files, 1), key=lambda each: -len(each[1])):
            if warning.startswith(name := name_of(file)):
                stand_in = f"File {number}" if len(self._files) > 1 else "The capture"
                return stand_in + warning.removeprefix(name)
            warning = warning.replace(f" {name}", " the file")
        return warning


def check_report_place(html: Path, inputs: Sequence[str]) -> None:
    """Refuses now what could only fail, or do harm, after long work."""
    if str(html) == "-" or os.path.isdir(html) or not os.path.isdir(html.parent):  # noqa: PTH112
        raise UserError(f"--html: {html} is not a file in a folder that exists")
    for file in inputs:
        with contextlib.suppress(OSError):
            if os.path.samestat(html.stat(), os.stat(0 if file == "-" else file)):  # noqa: PTH116
                raise UserError(f"--html: {html} is the input itself")


def write_report(html: Path, text: str) -> None:
    try:
        html.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {html}: {error.strerror}") from error


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def _say(text: str) -> None:
    click.echo(f"qoemon: {printable(text)}", err=True)
