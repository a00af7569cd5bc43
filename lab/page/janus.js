// As much of Janus's HTTP interface as a videoroom needs.
class Janus {
  waiting = new Map();

  static async connect(url, secret) {
    const janus = Object.assign(new Janus(), { url, secret });
    janus.url += `/${(await janus.post("", { janus: "create" })).data.id}`;
    janus.listen();
    return janus;
  }

  async post(path, message) {
    const body = JSON.stringify({ transaction: "t", apisecret: this.secret, ...message });
    return (await fetch(this.url + path, { method: "POST", body })).json();
  }

  async listen() {
    for (;;) {
      const event = await (await fetch(`${this.url}?apisecret=${this.secret}`, { cache: "no-store" })).json();
      if (event.janus === "error") return;
      this.waiting.get(event.transaction)?.(event);
    }
  }

  async attach(opaque_id) {
    const plugin = "janus.plugin.videoroom";
    return `/${(await this.post("", { janus: "attach", plugin, opaque_id })).data.id}`;
  }

  async ask(handle, body, jsep) {
    const transaction = crypto.randomUUID();
    const answered = new Promise((resolve) => this.waiting.set(transaction, resolve));
    const taken = await this.post(handle, { janus: "message", transaction, body, jsep });
    if (taken.error) throw new Error(taken.error.reason);
    const event = await answered;
    if (event.plugindata.data.error) throw new Error(event.plugindata.data.error);
    return { ...event.plugindata.data, jsep: event.jsep };
  }
}

var janus, joined;
var handles = {};

async function join(given) {
  settings = given;
  janus = await Janus.connect(settings.url, settings.secret);
  handles.pub = await janus.attach(settings.name.toLowerCase());
  const { room, name: display } = settings;
  joined = await janus.ask(handles.pub, { request: "join", ptype: "publisher", room, display });
}

// The videoroom knows no RED, but forwards any payload under Opus's number. So the browsers are
// told that this number is RED, and that Opus has another.
function withRed({ type, sdp }) {
  if (!settings.media.red) return { type, sdp };
  const red = type === "offer" ? 111 : 63;
  sdp = sdp
    .replace(/^(m=audio .*) 111/gm, `$1 ${red} 62`)
    .replace(/^(a=(fmtp|rtcp-fb)):111 /gm, "$1:62 ")
    .replace(/^a=rtpmap:111 (.*)/gm, `a=rtpmap:${red} red/48000/2\r\na=fmtp:${red} 62/62\r\na=rtpmap:62 $1`);
  return { type, sdp };
}

function withoutRed(answer) {
  return { ...answer, sdp: answer.sdp.replace(/^a=rtpmap:111 red/gm, "a=rtpmap:111 opus") };
}

async function publish() {
  const connection = await connectDevices();
  const { jsep } = await janus.ask(handles.pub, { request: "publish" }, await describe("pub"));
  await connection.setRemoteDescription(withRed(withDtx(jsep)));
  await connected(connection);
  return joined.id;
}

async function watch(feeds) {
  const connection = connect("sub");
  connection.ontrack = play;
  handles.sub = await janus.attach(settings.name.toLowerCase());
  const request = { request: "join", ptype: "subscriber", room: settings.room, private_id: joined.private_id };
  const { jsep, streams } = await janus.ask(handles.sub, { ...request, streams: feeds.map((feed) => ({ feed })) });
  await connection.setRemoteDescription(withRed(jsep));
  await janus.ask(handles.sub, { request: "start" }, withoutRed(await describe("sub")));
  await connected(connection);
  const ssrcs = ssrcsIn(jsep.sdp);
  for (const { feed_display, type, mindex, mid } of streams) {
    received.push({ from: feed_display, label: type, ssrc: ssrcs[mindex], mid });
  }
}

async function configure(label, changes) {
  const streams = received.filter((each) => each.label === label).map(({ mid }) => ({ mid, ...changes }));
  await janus.ask(handles.sub, { request: "configure", streams });
}

const chooseLayers = (substream, temporal) => configure("video", { substream, temporal });
const receive = (label, send) => configure(label, { send });
