// One room, set up as mediasoup's demo is. A page posts {name, ...} to /METHOD.
const http = require("node:http");
const mediasoup = require("mediasoup");

const { ip, port, room, media, setup } = JSON.parse(process.argv[2]);
new Function("mediasoup", "require", setup)(mediasoup, require);

const H264 = { "packetization-mode": 1, "profile-level-id": "42e01f", "level-asymmetry-allowed": 1 };
const PARAMETERS = { h264: H264, vp9: { "profile-id": 0 } };
const mediaCodecs = [
  { kind: "audio", mimeType: "audio/opus", clockRate: 48000, channels: 2 },
  { kind: "video", mimeType: `video/${media.codec}`, clockRate: 90000, parameters: PARAMETERS[media.codec] },
];
const peers = {};
let router, listening;

const methods = {
  join({ name }) {
    peers[name] = { transports: {}, producers: {}, consumers: new Map() };
    return router.rtpCapabilities;
  },

  async createTransport({ name, way }) {
    const appData = { peerId: name.toLowerCase(), displayName: name };
    const options = { ...listening, initialAvailableOutgoingBitrate: 1_000_000, appData };
    const transport = (peers[name].transports[way] = await router.createWebRtcTransport(options));
    const { id, iceParameters, iceCandidates, dtlsParameters } = transport;
    return { id, iceParameters, iceCandidates, dtlsParameters };
  },

  connect: ({ name, way, dtlsParameters }) => peers[name].transports[way].connect({ dtlsParameters }),

  async produce({ name, label, kind, rtpParameters }) {
    const appData = label === "screen" ? { share: true } : {};
    const producer = await peers[name].transports.pub.produce({ kind, rtpParameters, appData });
    peers[name].producers[label] = producer;
    return { id: producer.id };
  },

  // Makes the consumers that the peer lacks, and lists all that it has.
  async consume({ name, senders, rtpCapabilities }) {
    const { transports, consumers } = peers[name];
    for (const from of senders) {
      for (const [label, { id: producerId, kind, closed }] of Object.entries(peers[from].producers)) {
        if (closed || consumers.has(producerId)) continue;
        const options = { paused: true, enableRtx: kind === "video" || media.audio_rtx, ignoreDtx: media.ignore_dtx };
        const appData = { from, label };
        consumers.set(producerId, await transports.sub.consume({ producerId, rtpCapabilities, appData, ...options }));
      }
    }
    return [...consumers.values()]
      .filter(({ closed }) => !closed)
      .map(({ id, producerId, kind, rtpParameters, appData }) => ({ id, producerId, kind, rtpParameters, appData }));
  },

  producer: ({ name, label, action }) => peers[name].producers[label][action](),

  consumer: ({ name, producerId, action, argument }) => peers[name].consumers.get(producerId)[action](argument),
};

async function answer(request, response) {
  let reply;
  try {
    const asked = JSON.parse(Buffer.concat(await request.toArray()));
    reply = { value: await methods[request.url.slice(1)](asked) };
  } catch (error) {
    reply = { error: error.stack };
  }
  response.writeHead(200, { "Access-Control-Allow-Origin": "*" }).end(JSON.stringify(reply));
}

(async () => {
  const worker = await mediasoup.createWorker();
  router = await worker.createRouter({ mediaCodecs, appData: { roomId: room } });
  listening = media.one_port
    ? { webRtcServer: await worker.createWebRtcServer({ listenInfos: [{ protocol: "udp", ip, port: 44444 }] }) }
    : { listenInfos: [{ protocol: "udp", ip }] };
  http.createServer(answer).listen(port, ip, () => console.log("listening"));
})();
