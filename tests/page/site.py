"""The daemon's own HTTP server and history, over windows and a clock that the test makes up."""

import asyncio
import threading

from aiohttp import web

from qoemon.address import Address
from qoemon.counters import Counters
from qoemon.export.api import make_app
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.status import Status
from qoemon.history.api import add_routes
from qoemon.history.options import Options
from qoemon.history.service import HistoryService
from qoemon.http import serving
from qoemon.notices import Notices
from tests.blame.gateway import Gateway
from tests.history.gateway import InProcess
from tests.support.daemon import free_port
from tests.support.made_up import T0

TOKEN = "the operator's token"


class Site:
    def __init__(self, folder):
        self.now, self.login_status = T0, None
        self._store, self._address = folder / "history.db", Address("127.0.0.1", free_port())
        self.url = f"http://{self._address}/"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._start(str(self._store))

    def _start(self, place):
        @web.middleware
        async def proxy(request, handler):
            if self.login_status is None:
                return await handler(request)
            headers = {"Content-Type": "text/html", "Location": "/login"}
            return web.Response(status=self.login_status, body="<h1>Sign in</h1>", headers=headers)

        self._keeper = HistoryService(Options(place, True), lambda: self.now, None, InProcess)
        self.status = Status(Board(500), Fleet(["capture"]), Counters(), Notices(), True)
        self.status.calls, self.status.operator_token = self._keeper.call_ids, TOKEN
        app = make_app(self.status)
        add_routes(app, self._keeper, self.status)
        app.middlewares.append(proxy)
        self._server = serving(app, self._address, "HTTP", self.status.counters)
        self._run(self._server.__aenter__())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def gateway(self, *rooms, **options):
        return Gateway(*rooms, began=self.now, **options)

    def call_of(self, gateway):
        return self.status.calls.of(gateway.streams["a"].call, self.now)

    def play(self, gateway, *changes, windows=1):
        for _ in range(windows):
            self.now = gateway.end + 5
            self.apply(*gateway.updates(*changes))

    def apply(self, *updates):
        async def on_its_thread():
            for update in updates:
                self.status.apply(update)
                self._keeper.apply(update)
            self._keeper.tick(self.status)
            self._keeper.process.work()

        self._run(on_its_thread())

    def restart(self, history):
        """With its own store, with none, or with the one at a path."""
        self.stop()
        self.now += 10
        self._start(str({True: self._store, False: "off"}.get(history, history)))

    def stop(self):
        if self._server:
            self._run(self._server.__aexit__(None, None, None))
            self._keeper.close()
            self._server = None

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
