"""A small web server on a host's loopback."""

import contextlib
import mimetypes
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.netns import Host


@contextlib.contextmanager
def serving(host: Host, port: int, answer: Callable[[str, bytes], bytes]) -> Iterator[None]:
    """`answer` gets a request's path and body, on a thread of its own."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = answer(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            with contextlib.suppress(ConnectionError):
                self.send_response(200)
                self.send_header("Content-Type", mimetypes.guess_type(self.path)[0] or "text/plain")
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = respond

        def log_message(self, format: str, *args: object) -> None:
            pass

    with host.entered():
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
