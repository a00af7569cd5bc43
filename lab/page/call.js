// One participant. The lab calls these functions, and may use these variables.
// Each gateway's script adds:
//   join(settings)
//   publish(), which gives the feed that others can watch
//   watch(feeds)
//   chooseLayers(spatial, temporal) and receive(label, isWanted), where the gateway can
var settings, cam, mic, videoSender;
var connections = {}; // `pub` and `sub`
var hooks = []; // Each is called with a connection and its name, before media flows.
var received = []; // {from, label, ssrc} of each track. A label is `audio`, `video` or `screen`.
var statistics = [];
var longestLag = 0; // Of the timer below, in seconds. It shows a host that is short of CPU.

function connect(name) {
  const configuration = { bundlePolicy: "max-bundle", ...settings.configuration };
  return (connections[name] = new RTCPeerConnection(configuration));
}

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 20));
}

const connected = (connection) => until(() => connection.connectionState === "connected");

async function describe(name) {
  const connection = connections[name];
  for (const hook of hooks) await hook(connection, name);
  await connection.setLocalDescription();
  await until(() => connection.iceGatheringState === "complete");
  return { ...connection.localDescription.toJSON(), trickle: false };
}

// The smallest layer first.
function encodings() {
  const { kbps, simulcast, temporal_layers } = settings.media;
  const layer = (scaleResolutionDownBy, share) => ({
    scaleResolutionDownBy,
    maxBitrate: Math.round(kbps * 1000 * share),
    ...(temporal_layers && { scalabilityMode: "L1T3" }),
  });
  return simulcast ? [{ rid: "m", ...layer(2, 0.25) }, { rid: "h", ...layer(1, 0.75) }] : [layer(1, 1)];
}

async function connectDevices() {
  [mic, cam] = await openDevices(settings.media);
  const connection = connect("pub");
  const sending = { direction: "sendonly", streams: [new MediaStream([mic, cam])] };
  connection.addTransceiver(mic, sending);
  if (settings.media.video) {
    videoSender = connection.addTransceiver(cam, { ...sending, sendEncodings: encodings().reverse() }).sender;
  }
  return connection;
}

function withDtx({ type, sdp }) {
  return { type, sdp: settings.media.dtx ? sdp.replace("useinbandfec=1", "useinbandfec=1;usedtx=1") : sdp };
}

const ssrcsIn = (sdp) => sdp.split("\nm=").slice(1).map((section) => +section.match(/a=ssrc:(\d+)/)?.[1]);

// Sound must play for its losses to be counted. Video is decoded and counted unseen.
function play({ track }) {
  if (track.kind === "audio") Object.assign(new Audio(), { srcObject: new MediaStream([track]) }).play();
}

async function share() {
  await videoSender.replaceTrack(await openScreen());
}

// On the second, as windows end: frames come in bursts, so their count cannot be interpolated.
function collectStatistics() {
  const wait = 1100 - ((Date.now() + 100) % 1000);
  const due = Date.now() + wait;
  setTimeout(async () => {
    longestLag = Math.max(longestLag, (Date.now() - due) / 1000);
    collectStatistics();
    for (const [name, connection] of Object.entries(connections)) {
      const stats = [...(await connection.getStats()).values()];
      const who = { room: String(settings.room), participant: settings.name, connection: name };
      statistics.push({ time: Date.now() / 1000, ...who, stats });
    }
  }, wait);
}
