"""qoemon.js away from a browser: its types against the real SDKs', and with no `document`."""

import json
import subprocess

from tests.support import needs
from tests.web.listener import token

SCRIPT = (needs.ROOT / "qoemon/sources/client/qoemon.js").read_text()
# Time is the test's, so that `tick` is one second.
WITHOUT_A_PAGE = """
const posts = [], answers = [], warnings = [];
let clock = 0, timers = [];
Object.defineProperty(globalThis, "performance", { value: { now: () => clock } });
globalThis.setInterval = (action) => timers.push(action);
globalThis.clearInterval = (number) => { timers[number - 1] = () => {}; };
globalThis.fetch = async (url, { body }) => {
  posts.push({ url, samples: JSON.parse(body) });
  return { status: answers.shift() ?? 200, headers: new Map([["Retry-After", "10"]]) };
};
console.warn = (...words) => warnings.push(words.join(" "));
async function tick(count) {
  while (count--) {
    await new Promise(setImmediate);
    clock += 1000;
    timers.forEach((action) => action());
  }
  await new Promise(setImmediate);
}
const transceiver = {
  mid: "0", currentDirection: "recvonly", sender: {},
  receiver: { track: { kind: "video", enabled: true } },
};
const report = { type: "inbound-rtp", id: "v", mid: "0", kind: "video", ssrc: 1, ip: "secret" };
const peer = {
  connectionState: "connected", getTransceivers: () => [transceiver],
  getStats: async () => new Map([["v", report]]),
};
const url = "https://stats.example/stats";
"""


def in_node(code):
    source = f"""{WITHOUT_A_PAGE}{SCRIPT}
        (async () => {{ {code}; console.log(JSON.stringify([posts, warnings])); }})()"""
    done = subprocess.run([needs.program("node")], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_it_uses_the_sdks_as_their_types_allow(tmp_path):
    """Two misspelt copies show that the check reaches into each SDK."""
    (tmp_path / "node_modules").symlink_to(modules := needs.node_modules())
    files = {
        "right.js": SCRIPT,
        "livekit.js": SCRIPT.replace("it.isMuted ||", "it.isMute ||"),
        "mediasoup.js": SCRIPT.replace("flow.localId", "flow.localID"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    options = "--allowJs --checkJs --noEmit --skipLibCheck --target es2022 --module preserve"
    command = [modules / ".bin/tsc", *options.split(), *files]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {line.split("(")[0] for line in errors.splitlines() if "error" in line}
    assert wrong == {"livekit.js", "mediasoup.js"}, errors


def test_it_runs_with_no_document_and_takes_the_room_from_the_token():
    options = json.dumps({"token": token(room="é & b", participant=None, sub=7), "tags": {"a": 1}})
    posts, warnings = in_node(f"""qoemon.watch(peer); qoemon.watch({{}}, {{url}});
        qoemon.watch(peer, {{url, ...{options}}}); await tick(5)""")
    assert "give a url" in warnings[0] and len(warnings) == 2
    (post,) = posts
    assert post["url"] == "https://stats.example/stats?room=%C3%A9%20%26%20b"
    latest = post["samples"][-1]
    assert (latest["room"], latest["participant"], latest["tags"]) == ("é & b", 7, {"a": 1})
    assert latest["stats"] == [
        {"type": "inbound-rtp", "id": "v", "mid": "0", "kind": "video", "ssrc": 1}
    ]


def test_an_inactive_track_is_muted_and_in_the_end_left_out():
    posts, _ = in_node("""qoemon.watch(peer, {url}); await tick(5);
        transceiver.currentDirection = "inactive"; await tick(20)""")
    marks = [[it.get("muted") for it in post["samples"][-1]["stats"]] for post in posts]
    assert marks == [[None], [True], [True], [True], []]


def test_what_a_proxy_could_not_deliver_is_posted_again_and_what_was_refused_is_not():
    posts, _ = in_node("answers.push(502, 401); qoemon.watch(peer, {url}); await tick(15)")
    first, second, third = ([it["time"] for it in post["samples"]] for post in posts)
    assert second[0] == first[0] and third[0] > second[-1]


def test_it_posts_less_often_while_its_room_is_shed():
    posts, _ = in_node("answers.push(202, 202); qoemon.watch(peer, {url}); await tick(30)")
    times = [post["samples"][-1]["time"] for post in posts]
    assert [round(each - times[0]) for each in times] == [0, 10, 20, 25]


def test_a_closed_connection_is_reported_once_and_can_still_be_rated():
    posts, _ = in_node("""const watcher = qoemon.watch(peer, {url, participant: "Ann"});
        await tick(2); peer.connectionState = "closed"; await tick(12);
        await watcher.rate("many"); await watcher.rate("4")""")
    assert [post["samples"][-1].get("state") for post in posts] == ["closed", None]
    assert posts[1]["samples"][0].items() >= {"participant": "Ann", "rating": 4}.items()
