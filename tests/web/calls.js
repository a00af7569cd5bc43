// Calls that stay within one page, through each SDK. The test bundles this, and drives `calls`.
import * as livekit from "livekit-client";
import * as protocol from "@livekit/protocol";
import traceSocket from "@jitsi/rtcstats/trace-ws";
import wrapConnections from "@jitsi/rtcstats/rtcstats";

const Connection = RTCPeerConnection, Socket = WebSocket, realFetch = fetch;
const posts = [], messages = [];
const until = async (condition) => {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 50));
};

window.fetch = (url, options) => {
  if (String(url).includes("/stats")) posts.push({ url, headers: options.headers, body: options.body });
  return realFetch(url, options);
};

// The posts for a room since the last call, once there is one.
async function nextPosts(room) {
  const isOfRoom = (it) => !it.taken && it.url.endsWith(`?room=${room}`);
  await until(() => posts.some(isOfRoom));
  return posts.filter(isOfRoom).map((it) => Object.assign(it, { taken: true })).slice(-3);
}

let devices;
async function camera() {
  const video = { width: 160, height: 90, frameRate: 5 };
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  devices ??= navigator.mediaDevices.getUserMedia({ audio, video });
  return (await devices).getTracks().map((it) => it.clone());
}

function show(track, width = 320) {
  const element = document.createElement(track.kind);
  Object.assign(element, { srcObject: new MediaStream([track]), autoplay: true });
  element.style = `width: ${width}px; height: ${width * 9 / 16}px`;
  document.body.append(element);
}

async function described(connection) {
  await connection.setLocalDescription();
  await until(() => connection.iceGatheringState === "complete");
  return connection.localDescription.sdp;
}

// Both ends send a camera. The far end's streams are named as Jitsi names those of `endpoint`.
async function connect(near, endpoint = "0badcafe") {
  const far = new Connection(), streams = { audio: new MediaStream(), video: new MediaStream() };
  near.addEventListener("track", ({ track }) => show(track));
  for (const track of await camera()) near.addTrack(track);
  for (const track of await camera()) far.addTrack(track, streams[track.kind]);
  // A dozen Opus encoders would take much of a core.
  const cheap = RTCRtpReceiver.getCapabilities("audio").codecs.filter((it) => it.mimeType === "audio/PCMU");
  near.getTransceivers()[0].setCodecPreferences(cheap);
  await far.setRemoteDescription({ type: "offer", sdp: await described(near) });
  let sdp = await described(far);
  for (const [kind, { id }] of Object.entries(streams)) sdp = sdp.replaceAll(id, `${endpoint}-${kind}-0-1`);
  await near.setRemoteDescription({ type: "answer", sdp });
  await until(() => near.connectionState === "connected");
  return Object.assign(near, { far });
}

// As Jitsi leaves the bridge's connection: it stays up, and nothing is sent on it.
async function standBy(near) {
  for (const sender of [...near.getSenders(), ...near.far.getSenders()]) await sender.replaceTrack(null);
}

// A stand-in for LiveKit's server, with Ben and Cy in the room. Its one connection carries both
// sounds and then both pictures, as the client reserves them.
class LiveKitServer extends EventTarget {
  static last;
  readyState = 0;
  people = ["Ben", "Cy"].map((name) => ({
    name, sid: `PA_${name}`, identity: `user-${name}`, state: 2, version: 1,
    tracks: [0, 1].map((type) => ({ sid: `TR_${name}${type}`, type, source: type ? 1 : 2 })),
  }));

  constructor(url) {
    super();
    LiveKitServer.last = this;
    setTimeout(() => this.join(new URL(url).searchParams));
  }

  say(name, value) {
    const data = new protocol.SignalResponse({ message: { case: name, value } }).toBinary();
    this.onmessage({ data: data.slice().buffer });
  }

  async join(query) {
    const text = atob(query.get("join_request").replaceAll("-", "+").replaceAll("_", "/"));
    const wrapped = protocol.WrappedJoinRequest.fromBinary(Uint8Array.from(text, (it) => it.charCodeAt(0)));
    const inflated = new Blob([wrapped.joinRequest]).stream().pipeThrough(new DecompressionStream("gzip"));
    const request = protocol.JoinRequest.fromBinary(await new Response(inflated).bytes());
    Object.assign(this, { readyState: 1, far: new Connection(), queue: Promise.resolve() });
    this.onopen();
    this.say("join", {
      room: { name: "livekit", sid: "RM_1" }, serverVersion: "1.9.0", otherParticipants: this.people,
      participant: { sid: "PA_Ann", identity: "user-Ann", name: "Ann", permission: { canPublish: true } },
    });
    this.answer(request.publisherOffer);
  }

  answer({ sdp, id }) {
    this.queue = this.queue.then(async () => {
      await this.far.setRemoteDescription({ type: "offer", sdp });
      this.sent ??= await this.fill();
      let answer = await described(this.far);
      for (const it of this.sent) answer = answer.replaceAll(it.stream.id, `${it.person.sid}|${it.sid}`);
      const midToTrackId = Object.fromEntries(this.sent.map((it) => [it.transceiver.mid, it.sid]));
      this.say("answer", { type: "answer", sdp: answer, id, midToTrackId });
    });
  }

  async fill() {
    const sent = [], free = this.far.getTransceivers();
    for (const person of this.people) {
      for (const track of await camera()) {
        const [transceiver] = free.splice(free.findIndex((it) => it.receiver.track.kind === track.kind), 1);
        const stream = new MediaStream();
        transceiver.direction = "sendonly";
        transceiver.sender.setStreams(stream);
        await transceiver.sender.replaceTrack(track);
        sent.push({ person, transceiver, stream, sid: person.tracks[+(track.kind === "video")].sid });
      }
    }
    return sent;
  }

  send(bytes) {
    const { case: name, value } = protocol.SignalRequest.fromBinary(new Uint8Array(bytes)).message;
    if (name === "offer") this.answer(value);
    if (name === "addTrack") {
      this.say("trackPublished", { cid: value.cid, track: { sid: `TR_${value.cid}`, type: value.type, source: value.source } });
    }
  }

  close() {
    this.readyState = 3;
    this.far?.close();
    const event = new CloseEvent("close", { code: 1000, wasClean: true });
    this.onclose?.(event);
    this.dispatchEvent(event);
  }

  mute(name) {
    const person = this.people.find((it) => it.name === name);
    person.version++;
    person.tracks.forEach((it) => it.muted = true);
    this.say("update", { participants: [person] });
  }
}

window.WebSocket = new Proxy(Socket, {
  construct(_, [url, protocols]) {
    if (url.includes("livekit.invalid")) return new LiveKitServer(url);
    const socket = new Socket(url, protocols), send = socket.send.bind(socket);
    return Object.assign(socket, { send: (message) => { messages.push(message); send(message); } });
  },
});

async function joinLiveKit(room, token) {
  room.on("trackSubscribed", (track) => {
    document.body.append(Object.assign(track.attach(), { style: "width: 160px; height: 90px" }));
  });
  // The SDK's own 15 s can run out on a loaded machine.
  await room.connect("ws://livekit.invalid", token, { peerConnectionTimeout: 80000, websocketTimeout: 80000 });
  const [microphone] = await camera();
  await room.localParticipant.publishTrack(microphone, { source: "microphone" });
}

// The parts of a JitsiConference that the script reads.
function jitsiConference() {
  const sessions = [], active = () => sessions.at(-1)?.peerconnection.peerconnection;
  const wrapped = (ends) => ends.map(({ track }) => ({ getTrack: () => track, isMuted: () => false }));
  return {
    getName: () => "conference",
    myUserId: () => "a0000001",
    room: { getFromPresence: () => ({ value: "Ann" }) },
    isP2PActive: () => sessions.some((it) => it.isP2P),
    getMediaSessions: () => sessions,
    getLocalTracks: () => wrapped(active()?.getSenders() ?? []),
    getParticipants: () => active() ? [{
      getId: () => "b0000002", getDisplayName: () => "Ben", getTracks: () => wrapped(active().getReceivers()),
    }] : [],
    async start(isP2P) {
      const bridge = active(), peerconnection = await connect(new Connection());
      sessions.push({ isP2P, peerconnection: { peerconnection } });
      if (bridge) await standBy(bridge);
    },
  };
}

// As lib-jitsi-meet starts its rtcstats. It gives a function that makes a traced connection.
function jitsiRtcstats({ analytics }) {
  const { rtcstatsEnabled, rtcstatsEndpoint: endpoint, rtcstatsPollInterval: pollInterval = 10000 } = analytics;
  if (!rtcstatsEnabled) throw new Error("rtcstats is off");
  const trace = traceSocket({ endpoint, meetingFqn: "jitsi", onCloseCallback() {} });
  wrapConnections(trace, { pollInterval });
  const Traced = RTCPeerConnection;
  window.RTCPeerConnection = Connection;
  trace.connect(false);
  trace.identity("identity", null, { confName: "jitsi", displayName: "Ann", endpointId: "a0000001" });
  trace.identity("identity", null, { meetingUniqueId: "1" });
  return (isP2P) => connect(new Traced({}, { optional: [{ rtcStatsSFUP2P: isP2P }] }), "b0000002");
}

window.calls = {
  nextPosts, messages, livekit, LiveKitServer, connect, standBy, joinLiveKit, jitsiConference, jitsiRtcstats,
};
