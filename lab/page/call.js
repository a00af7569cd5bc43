// One participant. The lab calls these functions, and may use these variables.
var settings, janus, joined, cam, mic, videoSender;
var handles = {};
var connections = {}; // `pub` and `sub`
var hooks = []; // Each is called with a connection and its name, before media flows.
var statistics = [];

async function join(given) {
  settings = given;
  janus = await Janus.connect(settings.url, settings.secret);
  handles.pub = await janus.attach(settings.name.toLowerCase());
  const { room, name: display } = settings;
  joined = await janus.ask(handles.pub, { request: "join", ptype: "publisher", room, display });
}

function connect(name) {
  const configuration = { bundlePolicy: "max-bundle", ...settings.configuration };
  return (connections[name] = new RTCPeerConnection(configuration));
}

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 20));
}

async function describe(name) {
  const connection = connections[name];
  for (const hook of hooks) await hook(connection, name);
  await connection.setLocalDescription();
  await until(() => connection.iceGatheringState === "complete");
  return { ...connection.localDescription.toJSON(), trickle: false };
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

// Gives the number by which others can watch.
async function publish() {
  const { media } = settings;
  [mic, cam] = await openDevices(media);
  const connection = connect("pub");
  const sending = { direction: "sendonly", streams: [new MediaStream([mic, cam])] };
  const layers = [{ rid: "h" }, { rid: "m", scaleResolutionDownBy: 2 }];
  connection.addTransceiver(mic, sending);
  const sendEncodings = media.simulcast ? layers : [{ maxBitrate: media.kbps * 1000 }];
  videoSender = connection.addTransceiver(cam, { ...sending, sendEncodings }).sender;
  const { jsep } = await janus.ask(handles.pub, { request: "publish" }, await describe("pub"));
  if (media.dtx) jsep.sdp = jsep.sdp.replace("useinbandfec=1", "useinbandfec=1;usedtx=1");
  await connection.setRemoteDescription(withRed(jsep));
  await until(() => connection.connectionState === "connected");
  return joined.id;
}

// Gives the mids and SSRCs of each feed.
async function watch(feeds) {
  const connection = connect("sub");
  // Sound must play for its losses to be counted. Video is decoded and counted unseen.
  connection.ontrack = ({ track }) => {
    if (track.kind === "audio") Object.assign(new Audio(), { srcObject: new MediaStream([track]) }).play();
  };
  handles.sub = await janus.attach(settings.name.toLowerCase());
  const request = { request: "join", ptype: "subscriber", room: settings.room, private_id: joined.private_id };
  const { jsep, streams } = await janus.ask(handles.sub, { ...request, streams: feeds.map((feed) => ({ feed })) });
  await connection.setRemoteDescription(withRed(jsep));
  await janus.ask(handles.sub, { request: "start" }, withoutRed(await describe("sub")));
  await until(() => connection.connectionState === "connected");
  const ssrcs = jsep.sdp.split("\nm=").slice(1).map((section) => +section.match(/a=ssrc:(\d+)/)[1]);
  return streams.map(({ feed_display, type, mindex }) => ({ from: feed_display, kind: type, ssrc: ssrcs[mindex] }));
}

async function configureWatching(changes) {
  await janus.ask(handles.sub, { request: "configure", ...changes });
}

async function share() {
  await videoSender.replaceTrack(await openScreen());
}

// On the second, as windows end: frames come in bursts, so their count cannot be interpolated.
function collectStatistics() {
  setTimeout(async () => {
    collectStatistics();
    for (const [name, connection] of Object.entries(connections)) {
      const stats = [...(await connection.getStats()).values()];
      const who = { room: String(settings.room), participant: settings.name, connection: name };
      statistics.push({ time: Date.now() / 1000, ...who, stats });
    }
  }, 1100 - ((Date.now() + 100) % 1000));
}
