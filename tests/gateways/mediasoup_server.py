"""Runs mediasoup_app.cjs. An exception or a rejection that nothing handles ends it."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from lab.build_mediasoup import WORKER
from tests.support import needs


class Application:
    def __init__(self, process, errors):
        self.process, self._errors = process, errors

    @property
    def errors(self):
        return Path(self._errors.name).read_text()

    def run(self, code):
        """The value that the code returns. Its undeclared variables last."""
        print(json.dumps(code), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.errors
        return json.loads(answer)


@contextlib.contextmanager
def application():
    paths = {"NODE_PATH": str(needs.node_modules()), "MEDIASOUP_WORKER_BIN": str(WORKER)}
    command = ["node", Path(__file__).with_name("mediasoup_app.cjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.NamedTemporaryFile() as errors,
        subprocess.Popen(command, stderr=errors, env=os.environ | paths, **pipes) as process,
    ):
        try:
            yield Application(process, errors)
            process.stdin.close()
            assert process.wait(20) == 0, "the module kept the application from ending"
        finally:
            process.kill()
