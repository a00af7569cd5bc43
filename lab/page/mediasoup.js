// mediasoup-client against mediasoup_app.cjs, with a transport for each direction.
var device;
var transports = {};
var producers = {}; // By label.
var consumers = new Map(); // By id.

async function ask(method, details) {
  const body = JSON.stringify({ name: settings.name, ...details });
  const { value, error } = await (await fetch(`${settings.url}/${method}`, { method: "POST", body })).json();
  if (error) throw new Error(error);
  return value;
}

async function join(given) {
  settings = given;
  device = await mediasoupClient.Device.factory();
  await device.load({ routerRtpCapabilities: await ask("join") });
}

async function createTransport(way) {
  const options = { ...(await ask("createTransport", { way })), ...settings.configuration };
  const transport = way === "pub" ? device.createSendTransport(options) : device.createRecvTransport(options);
  transport.on("connect", ({ dtlsParameters }, done, fail) => ask("connect", { way, dtlsParameters }).then(done, fail));
  transport.on("produce", (what, done, fail) => ask("produce", { ...what, ...what.appData }).then(done, fail));
  transports[way] = transport;
  connections[way] = transport.handler._pc;
  for (const hook of hooks) await hook(connections[way], way);
}

async function produce(label, track, options) {
  producers[label] = await transports.pub.produce({ track, stopTracks: false, appData: { label }, ...options });
}

async function openCamera() {
  await produce("video", cam, { encodings: encodings(), codecOptions: { videoGoogleStartBitrate: 1000 } });
  videoSender = producers.video.rtpSender;
}

async function publish() {
  const { media } = settings;
  [mic, cam] = await openDevices(media);
  await createTransport("pub");
  await produce("audio", mic, { codecOptions: { opusFec: true, opusDtx: media.dtx, opusNack: media.audio_rtx } });
  if (media.video) await openCamera();
  await connected(connections.pub);
  return settings.name;
}

async function shareBeside() {
  await produce("screen", await openScreen(), { encodings: [{ dtx: true }] });
}

// The action is `pause`, `resume` or `close`.
async function changeProducer(label, action) {
  producers[label][action]();
  await ask("producer", { label, action });
}

async function follow(senders) {
  const wanted = await ask("consume", { senders, rtpCapabilities: device.rtpCapabilities });
  for (const [id, consumer] of consumers) {
    if (!wanted.some((each) => each.id === id)) consumer.close();
  }
  for (const each of wanted.filter(({ id }) => !consumers.has(id))) {
    const consumer = await transports.sub.consume(each);
    consumers.set(each.id, consumer);
    received.push({ ...each.appData, ssrc: each.rtpParameters.encodings[0].ssrc });
    play(consumer);
    await ask("consumer", { producerId: each.producerId, action: "resume" });
  }
  setTimeout(() => follow(senders), 500);
}

async function watch(senders) {
  await createTransport("sub");
  await follow(senders);
  await connected(connections.sub);
}

async function changeConsumers(label, action, argument) {
  for (const { appData, producerId, closed } of consumers.values()) {
    if (appData.label === label && !closed) await ask("consumer", { producerId, action, argument });
  }
}

const chooseLayers = (spatialLayer, temporalLayer) =>
  changeConsumers("video", "setPreferredLayers", { spatialLayer, temporalLayer });
const receive = (label, isWanted) => changeConsumers(label, isWanted ? "resume" : "pause");
