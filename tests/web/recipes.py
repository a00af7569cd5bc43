"""Runs the manual's recipes as they are printed."""

import contextlib
import re
import shlex
import socket
import subprocess

from tests.support import needs
from tests.support.daemon import running, wait_for


def block(page, language, containing=""):
    """The first block of code in that language that holds the text."""
    text = (needs.ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return next(each for each in found if containing in each)


def scripts(page):
    """The `src` of the page's first script, and the code of its second."""
    html = block(page, "html")
    return re.search(r'src="(.*?)"', html)[1], re.search(r"<script>(.*?)</script>", html)[1]


def daemon_of(page, replacements, **settings):
    """Started by the page's command, in which a reader would make those replacements."""
    line = block(page, "sh", "qoemon run")
    for old, new in replacements.items():
        assert old in line
        line = line.replace(old, new)
    variables, _, arguments = line.partition("qoemon run")
    given = dict(each.removeprefix("QOEMON_").split("=", 1) for each in variables.split())
    settings |= {"show_identities": True, "picture_budget_cores": 0}
    return running(*shlex.split(arguments), **given, **settings)


@contextlib.contextmanager
def nginx(folder, http, port):
    """Real nginx, with that text in its `http` block, once it listens on the port."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{each}_temp_path {folder}/{each};" for each in kinds)
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths}\n{http}\n}}")
    command = [needs.program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command) as process:
        try:
            wait_for(listens)
            yield
        finally:
            process.terminate()
