// An application on real mediasoup, with no browsers. Each line of input is code to run in it.
const mediasoup = require("mediasoup");
const { watch } = require("../../qoemon/sources/mediasoup/qoemon.cjs");
const dgram = require("node:dgram");

const OPUS = { mimeType: "audio/opus", clockRate: 48000, channels: 2 };
const H264 = { mimeType: "video/H264", clockRate: 90000, parameters: { "packetization-mode": 1, "profile-level-id": "42e01f" } };
const LOOPBACK = { listenInfo: { protocol: "udp", ip: "127.0.0.1" } };
const socket = dgram.createSocket("udp4").unref();
let nextSsrc = 1000;

const helpers = {
  mediasoup, watch, require, socket,
  createRouter: (worker, appData) =>
    worker.createRouter({ appData, mediaCodecs: [{ kind: "audio", ...OPUS }, { kind: "video", ...H264 }] }),
  createTransport: (router, appData) => router.createPlainTransport({ ...LOOPBACK, appData }),

  // It gets one packet, since mediasoup has no statistics of a producer until then.
  async produce(transport, kind, appData, { silent, ...encoding } = {}) {
    const ssrc = (nextSsrc += 1), codec = { ...(kind === "audio" ? OPUS : H264), payloadType: kind === "audio" ? 111 : 96 };
    const rtpParameters = { codecs: [codec], encodings: [{ ssrc, ...encoding }] };
    const producer = await transport.produce({ kind, appData, rtpParameters });
    if (!silent) await helpers.sendKeyframe(transport, producer);
    return producer;
  },

  async connect(transport) {
    if (!socket.bound) await new Promise((done) => socket.bind(0, "127.0.0.1", (socket.bound = done)));
    if (!transport.tuple.remotePort) await transport.connect({ ip: "127.0.0.1", port: socket.address().port });
  },

  async sendKeyframe(transport, { rtpParameters: { codecs, encodings } }) {
    await helpers.connect(transport);
    const packet = Buffer.from([0x80, codecs[0].payloadType, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0x67, 0, 0, 0]);
    packet.writeUInt32BE(encodings[0].ssrc, 8);
    socket.send(packet, transport.tuple.localPort, "127.0.0.1");
  },

  consume: (router, transport, producer, options) =>
    transport.consume({ producerId: producer.id, rtpCapabilities: router.rtpCapabilities, ...options }),
};

(async () => {
  Object.assign(globalThis, helpers);
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const value = await new (async () => {}).constructor(JSON.parse(line))();
    console.log(JSON.stringify(value ?? null));
  }
  globalThis.worker?.close();
})();
