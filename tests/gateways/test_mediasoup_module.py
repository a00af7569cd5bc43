"""qoemon.cjs in an application on real mediasoup."""

import json
import socket
import stat
import subprocess

import pytest
from aiohttp import web

from qoemon.counters import Counters
from qoemon.dialects.mediasoup.follower import Follower
from qoemon.inputs import Connection, Described, Left
from tests.gateways.media import HEIGHT, encode_clip
from tests.gateways.mediasoup_server import application
from tests.gateways.servers import answering, until
from tests.gateways.watching import streams_of, wait_for_stream
from tests.support import needs
from tests.support.daemon import free_port, qoemon, running, wait_for
from tests.support.netns import network


class Posts:
    """The module's file, as qoemon understands it."""

    def __init__(self, path):
        self.path, self._counters, self._read = path, Counters(), 0
        self._follower = Follower(self._counters, 100)
        self.tracks, self.facts, self.last = {}, {}, None

    def when(self, condition):
        def holds():
            lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
            for line in lines[self._read :]:
                self.last, inputs = self._follower.take(line, json.loads(line)["time"])
                for each in inputs:
                    if isinstance(each, Described):
                        self.tracks[each.track] = each
                    elif isinstance(each, Left):
                        del self.tracks[each.track]
                    elif isinstance(each, Connection):
                        self.facts.setdefault(each.person.name, {}).update(each.facts)
            self._read = len(lines)
            assert not self._counters.rejects
            return condition()

        wait_for(holds)

    def with_tracks(self, count):
        self.when(lambda: len(self.tracks) == count)
        return list(self.tracks.values())


@pytest.fixture
def app():
    with application() as started:
        yield started


@pytest.fixture
def posts(app, tmp_path):
    posts = Posts(tmp_path / "posts.jsonl")
    app.run(f"""
        watch(mediasoup, {{url: null, server: "eu-1", file: {json.dumps(str(posts.path))}}});
        worker = await mediasoup.createWorker();""")
    return posts


def streams(tracks):
    """Each as its sender, its receiver and its kinds."""
    found = {}
    for it in tracks:
        people = it.sender.name, it.receiver and it.receiver.name
        found.setdefault((*people, it.stream), []).append("screen" if it.screen else it.kind)
    return sorted((key[0], key[1] or "", *sorted(kinds)) for key, kinds in found.items())


def test_app_data_names_rooms_tenants_and_people_and_their_tracks_pair_up(app, posts):
    app.run("""
        router = await createRouter(worker, {roomId: 7, tenant: "acme", tags: {plan: "pro"}});
        ann = await createTransport(router, {peerId: 1, displayName: "Ann", tags: {release: 42}});
        ben = await createTransport(router, {userId: "ben"});
        sent = [["audio"], ["video", {share: true}], ["video"], ["video"]];
        for (const [kind, appData] of sent) {
          last = await produce(ann, kind, appData);
          await consume(router, ben, last, {appData: {peerId: 1}});
        }""")
    tracks = posts.with_tracks(8)
    assert {(it.server, it.room, it.tenant) for it in tracks} == {("eu-1", "7", "acme")}
    kinds = [("audio", "video"), ("screen",), ("video",)]
    assert streams(tracks) == [("Ann", to, *each) for to in ("", "ben") for each in kinds]
    assert len({it.publication for it in tracks}) == 4
    tags = {"tag.plan": "pro", "tag.release": "42", "tag.tenant": "acme"}
    tags |= {"outcome": "connected"}
    assert posts.facts["Ann"] == tags | {"id": "1", "address": "127.0.0.1", "transport": "udp"}
    assert stat.S_IMODE(posts.path.stat().st_mode) == 0o600

    app.run("last.close()")
    assert len(streams(posts.with_tracks(6))) == 4
    app.run("router.close()")
    posts.with_tracks(0)
    assert app.errors == ""


def test_a_room_on_two_workers_is_one_even_with_no_app_data(app, posts):
    app.run("""
        const other = await mediasoup.createWorker();
        worker.observer.on("close", () => other.close());
        const [here, there] = [await createRouter(worker), await createRouter(other)];
        const voice = await produce(await createTransport(here), "audio");
        await here.pipeToRouter({producerId: voice.id, router: there});
        await produce(await createTransport(there, {peerId: "ben"}), "audio");
        await consume(there, await createTransport(there, {peerId: "ben"}), voice);""")
    tracks = posts.with_tracks(3)
    assert len({it.room for it in tracks}) == 1
    (downlink,) = (it for it in tracks if it.direction == "downlink")
    (uplink,) = (it for it in tracks if it.publication == downlink.publication and it != downlink)
    assert downlink.sender == uplink.sender and uplink.sender.name.startswith("127.0.0.1:")
    assert len(posts.last.pipe_ports) == 2


def test_odd_app_data_costs_nobody_else_their_names(app, posts):
    app.run("""
        router = await createRouter(worker, {roomId: {}, room: "r", tags: {..."x".repeat(40)}});
        const loop = {tags: {}}; loop.tags.loop = loop;
        const odd = [
          {peerId: "x" + "😀".repeat(200), tags: ["a"]}, Object.assign(loop, {peerId: 5n}),
          {get peerId() { throw new Error("no"); }},
          {peerId: "ann", displayName: Symbol(), tags: {a: 1}},
        ];
        for (const appData of odd) await produce(await createTransport(router, appData), "audio");
        """)
    names = {it.sender.name for it in posts.with_tracks(3)}
    assert names == {"x" + "😀" * 63 + "\ufffd", "5", "ann"}
    assert app.errors == "qoemon: calls are not being reported in full: no\n"


@pytest.mark.parametrize(
    "arguments", ["", "{}", "mediasoup, {url: 'no url'}", "mediasoup, {url: 7}"]
)
def test_a_wrong_call_is_a_warning(app, arguments):
    app.run(f"watch({arguments}).close()")
    wait_for(lambda: app.errors.startswith("qoemon: "))


def test_nothing_is_read_while_qoemon_is_down_or_hangs(app):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        app.run(f"""
            watch(mediasoup, {{url: "http://127.0.0.1:{server.getsockname()[1]}"}});
            worker = await mediasoup.createWorker();
            const transport = await createTransport(await createRouter(worker));
            await produce(transport, "audio");
            reads = 0;
            transport.getStats = () => (reads += 1);""")
        server.accept()[0].close()
        with server.accept()[0] as hanging:
            assert b"POST" in hanging.recv(100)
            assert app.run("return reads") == 0
            assert app.errors.count("qoemon: ") == 1
            app.process.stdin.close()
            assert app.process.wait(4) == 0  # sooner than the post's own time limit


async def test_each_answer_says_which_video_to_forward_and_when_to_ask_for_a_keyframe(app):
    app.run("""
        asked = 0; copies = [];
        mediasoup.observer.on("newworker", (it) => it.observer.on("newrouter", (router) =>
          router.observer.on("newtransport", (it) => it.observer.on("newconsumer", (copy) => {
            copies.push(copy);
            copy.requestKeyFrame = async () => (asked += 1);
          }))));""")
    answer = {"port": free_port(), "forward": ["no such producer"]}

    async def handler(request):
        await request.read()
        return web.json_response(answer)

    async with answering(handler) as url:
        producer = app.run(f"""
            watch(mediasoup, {{url: "{url}"}});
            worker = await mediasoup.createWorker();
            const transport = await createTransport(await createRouter(worker));
            return (await produce(transport, "video")).id;""")
        answer["forward"].append(producer)
        await until(lambda: app.run("return copies.length == 1 && !copies[0].paused"))
        assert app.run("return asked") == 0
        answer["keyframes"] = [producer]
        await until(lambda: app.run("return asked"))
        answer["forward"] = []
        await until(lambda: app.run("return copies[0].closed"))
    assert app.errors == ""


def test_a_wrong_secret_is_said_at_both_ends(app):
    address = f"127.0.0.1:{free_port()}"
    with running(mediasoup=address, mediasoup_secret="right", picture_budget_cores=0) as daemon:
        app.run(f'watch(mediasoup, {{url: "http://{address}", secret: "wrong"}})')
        wait_for(lambda: "401 mediasoup_wrong_secret" in app.errors)
        assert daemon.total("qoemon_rejects_total", reason="mediasoup_wrong_secret") >= 1


def test_a_video_is_forwarded_while_qoemon_runs_and_scored_once_beside_a_capture(tmp_path):
    clip = encode_clip(tmp_path / "clip.ts", seconds=2, keyframe_seconds=2, audio=False)
    settings = {"mediasoup": "127.0.0.1:9980", "mediasoup_secret": "s3", "show_identities": True}
    with network() as net, (gateway := net.host("gateway")).entered(), application() as app:
        port, ssrc = app.run(f"""
            watch(mediasoup, {{secret: "s3"}});
            worker = await mediasoup.createWorker();
            router = await createRouter(worker, {{roomId: "r"}});
            const listenInfo = {{protocol: "udp", ip: "{gateway.address}"}};
            const appData = {{peerId: "ann"}};
            const ann = await router.createPlainTransport({{listenInfo, comedia: true, appData}});
            const video = await produce(ann, "video", {{}}, {{silent: true}});
            return [ann.tuple.localPort, video.rtpParameters.encodings[0].ssrc];""")
        source = ("-v", "error", "-re", "-stream_loop", "-1", "-i", clip, "-c", "copy")
        target = (
            "-ssrc",
            ssrc,
            "-rtpflags",
            "skip_rtcp",
            "-f",
            "rtp",
            f"rtp://{gateway.address}:{port}",
        )

        def transports():
            return app.run("return (await router.dump()).transportIds.length")

        with net.host("ann").started(needs.program("ffmpeg"), *source, *target):
            with running(capture="any", **settings) as daemon:
                stream = wait_for_stream(daemon, lambda s: s["frame_mos"], source="mediasoup")
                wait_for(lambda: transports() == 2)
                assert stream["identity"]["name"] == "ann"
                assert (stream["video"]["ssrc"], stream["video"]["height"]) == (ssrc, HEIGHT)
                wait_for(
                    lambda: daemon.total("qoemon_input_total", source="mediasoup_forward") > 500
                )
                assert len(streams_of(daemon)) == 1
                assert daemon.total("qoemon_rejects_total") == 0
            wait_for(lambda: transports() == 1, what="the forward to stop")


def test_the_printed_module_loads_by_import_too(tmp_path):
    (tmp_path / "qoemon.cjs").write_text(qoemon("mediasoup-module").stdout)
    assert "export function watch" in qoemon("mediasoup-module", "--types").stdout
    code = 'import { watch } from "./qoemon.cjs"; console.log(typeof watch)'
    command = [needs.program("node"), "--input-type=module", "-e", code]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "function\n"
