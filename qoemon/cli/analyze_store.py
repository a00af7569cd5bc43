"""`qoemon analyze --history`"""

import hmac
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qoemon.cli.options import history_place, store_faults
from qoemon.errors import UserError

if TYPE_CHECKING:
    from qoemon.config import Settings
    from qoemon.windows import Update


class Destination:
    def __init__(self, settings: "Settings", files: Sequence[str]) -> None:
        from qoemon.daemon.history import make_dimensions
        from qoemon.history.database import Database
        from qoemon.history.replay import Replay

        self._place, self._days = history_place(settings), settings.history_days
        if os.path.realpath(self._place) in map(os.path.realpath, files):
            raise UserError(f"--history: {self._place} is the input itself")
        self.dimensions = make_dimensions(settings, "file")
        with store_faults(self._place, "write history to"):
            self._database = database = Database(self._place)
        name = f"files/{settings.gateway_name or ''}".encode(errors="replace")
        self.id_key = hmac.digest(database.secret, name, "sha256")[:16]
        """With it, a file's calls have the same ids each time."""
        self._replay = Replay(
            settings.keeps_names, database, self.dimensions, settings.shared_rooms
        )

    def apply(self, update: "Update") -> None:
        with store_faults(self._place, "write history to"):
            self._replay.apply(update)

    def finish(self) -> str:
        """Returns what to tell the user."""
        from qoemon.export.ids import began_and_place

        with store_faults(self._place, "write history to"):
            self._replay.finish()
            self._database.close()
        added, kept_from = self._replay.added, time.time() - self._days * 86_400
        text = f"added {len(added):,} call{'s' * (len(added) != 1)} to history"
        if old := sum(began_and_place(call)[0] < kept_from for call in added):
            text += (
                f"; a daemon on it will keep only the sums of the {old:,} older than history_days"
            )
        return text
