// Runs qoemon.js on simulated statistics, one sample a second, and prints what it posts.
const fs = require("fs"), vm = require("vm");
const script = new vm.Script(fs.readFileSync(`${__dirname}/../qoemon/sources/client/qoemon.js`));

// With what Chromium gives, the script passes on, and the simulator leaves out.
function asInChromium(report, second) {
  if (report.type === "candidate-pair") {
    const bytesReceived = 900 * report.packetsReceived + 2000 * second;  // with the gateway's RTCP
    return [{ nominated: true, bytesReceived, requestsSent: report.responsesReceived, ...report }];
  }
  if (report.type !== "inbound-rtp") return [report];
  const remoteId = `RO${report.ssrc}`, packetsSent = report.packetsReceived + report.packetsLost;
  const times = {
    lastPacketReceivedTimestamp: report.timestamp - 8.125,
    estimatedPlayoutTimestamp: 4e12 + 1000 * second,
  };
  const frames = report.framesDecoded && {
    framesReceived: report.framesDecoded,
    totalInterFrameDelay: report.framesDecoded / 30,
    totalSquaredInterFrameDelay: report.framesDecoded / 900,
  };
  return [
    { remoteId, ...times, ...frames, ...report },
    { type: "remote-outbound-rtp", id: remoteId, packetsSent },
  ];
}

async function postsOf([room, participant, connections]) {
  const posts = [], timers = [];
  let second = 0;
  const page = vm.createContext({
    console, AbortController, setTimeout() {}, clearTimeout() {},
    performance: { timeOrigin: 1.8e12, now: () => 1000 * second },
    setInterval: (action) => timers.push(action),
    fetch: async (_, { body }) => (posts.push([second, body]), { status: 200 }),
  });
  script.runInContext(page);
  for (const samples of Object.values(connections)) {
    const stats = () => samples[second].flatMap((report) => asInChromium(report, second));
    const getTransceivers = () => stats().filter((it) => /^(in|out)bound/.test(it.type))
      .map(({ mid, kind, sender }) => {
        const end = { track: { kind, sender, enabled: true } };
        return { mid, currentDirection: "sendrecv", sender: end, receiver: end };
      });
    const peer = { connectionState: "connected", getTransceivers, getStats: async () => stats() };
    page.qoemon.watch(peer, { room, participant, url: "stats", senders: (track) => track.sender });
  }
  const seconds = Math.min(...Object.values(connections).map((samples) => samples.length));
  while (await new Promise(setImmediate), ++second < seconds) timers.forEach((tick) => tick());
  return posts;
}

Promise.all(JSON.parse(fs.readFileSync(0)).map(postsOf))
  .then((posts) => console.log(JSON.stringify(posts)));
