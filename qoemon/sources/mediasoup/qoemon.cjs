// Tells qoemon what a mediasoup server sends and receives. Call it before createWorker():
//
//   require("./qoemon.cjs").watch(mediasoup, { url: "http://127.0.0.1:9980" });
//
// It follows mediasoup's observers, and none of its failures reaches the application.
// Each post describes its transports in full, so qoemon may start or restart at any time.
"use strict";
const { appendFile } = require("node:fs/promises");
const { randomUUID } = require("node:crypto");
const { hostname } = require("node:os");
const { setTimeout: sleep } = require("node:timers/promises");

const FORMAT = 1;
const POST_MS = 1000, RETRY_MS = 3000, TIMEOUT_MS = 5000;
const LONGEST_ROUND_SECONDS = 25; // qoemon takes 30 s between two readings for a restart.
const REQUESTS_AT_ONCE = 100; // About 3 ms of the application's event loop.
const MOST_CLOSED = 5000, MOST_TAGS = 16, LONGEST_TEXT = 128, LONGEST_ANSWER = 1 << 20;
const KEYS = {
  room: ["roomId", "room", "roomName", "meetingId"],
  tenant: ["tenant", "tenantId"],
  id: ["peerId", "participantId", "userId", "clientId", "socketId"],
  name: ["displayName", "peerName", "userName"],
};

const clock = () => Number(process.hrtime.bigint()) / 1e9;
const ignore = () => {};

function text(value) {
  if (!["string", "number", "bigint", "boolean"].includes(typeof value)) return undefined;
  // A cut can leave half a surrogate pair, which Buffer replaces.
  return Buffer.from(String(value).slice(0, LONGEST_TEXT)).toString() || undefined;
}

/** What one appData says of its room, tenant and person. What it does not say is left out. */
function identityIn(appData) {
  const found = {};
  for (const [field, keys] of Object.entries(KEYS)) {
    for (const key of keys) found[field] ??= text(appData?.[key]);
    if (found[field] === undefined) delete found[field];
  }
  if (typeof appData?.tags === "object" && appData.tags !== null) {
    const tags = Object.entries(appData.tags).slice(0, MOST_TAGS);
    found.tags = Object.fromEntries(tags.map(([key, value]) => [text(key), text(value)]));
  }
  return found;
}

function merged(...identities) {
  const tags = Object.entries(Object.assign({}, ...identities.map((each) => each.tags)));
  return Object.assign({}, ...identities, { tags: Object.fromEntries(tags.slice(0, MOST_TAGS)) });
}

function isScreen(appData) {
  const word = appData?.source ?? appData?.mediaTag ?? appData?.mediaType;
  return Boolean(appData?.share || appData?.screen) || /screen|share/i.test(text(word) ?? "");
}

/** How many times smaller than the source each spatial layer is, from the smallest up. */
function layerScales({ type, rtpParameters: { encodings } }) {
  const [, count = 1, gentle] = /^[LS](\d)T\d(h)?/.exec(encodings[0].scalabilityMode) ?? [];
  const layers = type === "svc" ? Array.from({ length: count }, () => ({})) : encodings;
  const usual = (index) => (gentle ? 1.5 : 2) ** (layers.length - 1 - index);
  return layers.map((each, index) => (each.scaleResolutionDownBy >= 1
    ? Number(each.scaleResolutionDownBy) : usual(index)));
}

/** The highest spatial layer, up to the preferred one, that reaches mediasoup from the sender. */
function offeredLayer(consumer, inbound) {
  const scores = consumer.score?.producerScores ?? [];
  // Of SVC, only the stream that is being forwarded has statistics here.
  const flows = (layer) => (consumer.type !== "svc" ? scores[layer] > 0
    : layer === 0 ? scores[0] > 0 : inbound?.bitrateByLayer?.[`${layer}.0`] > 0);
  let layer = consumer.preferredLayers?.spatialLayer ?? 0;
  while (layer >= 0 && !flows(layer)) layer -= 1;
  return layer >= 0 ? layer : undefined;
}

async function layersOf(item, inbound) {
  const { consumer } = item;
  const current = consumer.currentLayers?.spatialLayer, offered = offeredLayer(consumer, inbound);
  const isPaused = consumer.paused || consumer.producerPaused;
  const isDue = current === undefined && offered !== undefined && !isPaused;
  // A consumer that has a target is only waiting for a keyframe.
  item.withheld = isDue && (item.withheld || (await consumer.dump()).targetSpatialLayer < 0);
  const preferred = consumer.preferredLayers?.spatialLayer;
  return { current, offered, preferred, withheld: item.withheld };
}

/** Adds what never reached mediasoup of the stream that a consumer now carries. */
function countHoles(item, inbound) {
  const missing = inbound && inbound.packetsLost - (inbound.rtxSsrc ? inbound.packetsRepaired : 0);
  if (inbound && inbound.ssrc === item.carried && missing > item.missing) item.holes += missing - item.missing;
  [item.carried, item.missing] = [inbound?.ssrc, missing];
}

function counters(stats) {
  const { ssrc, rtxSsrc, packetCount, byteCount, packetsLost, packetsRepaired } = stats;
  const { nackPacketCount, pliCount, jitter, roundTripTime } = stats;
  return { ssrc, rtxSsrc, packetCount, byteCount, packetsLost, packetsRepaired, nackPacketCount,
    pliCount, jitter, roundTripTime };
}

/** The routers, transports, producers and consumers that are open, and whose each one is. */
class Server {
  workers = 0;
  requests = 0; // The getStats() calls in one round of all transports.
  closed = [];
  pipes = new Set();
  transports = new Set(); // In the order of their turns.
  producers = new Map(); // By id. A piped copy has the id of its original, which stands for it.
  #places = new Set();

  constructor(mediasoup, identify, guarded) {
    this.identify = (object) => identityIn(identify(object));
    this.on = (object, event, listener) => object.observer.on(event, guarded(listener));
    this.on(mediasoup, "newworker", (worker) => {
      this.workers += 1;
      this.on(worker, "newrouter", (router) => {
        const site = { router, home: router };
        this.on(router, "newtransport", (transport) => this.#follow(transport, site));
      });
    });
  }

  #follow(transport, site) {
    if (transport.appData?.qoemon) return;
    const type = transport.type ?? /^(webrtc|plain|pipe|direct)/i.exec(transport.constructor.name)[1];
    const entry = { transport, site, type: type.toLowerCase(), producers: new Set(), consumers: new Set() };
    const weight = ["webrtc", "plain"].includes(entry.type) ? 1 : 0;
    const keep = (set, item, object) => {
      set.add(item);
      this.requests += weight;
      this.on(object, "close", () => (this.requests -= weight * set.delete(item)));
    };
    if (entry.type === "pipe") keep(this.pipes, transport, transport);
    if (weight) keep(this.transports, entry, transport);
    this.on(transport, "close", () => {
      if (entry.read && this.closed.length < MOST_CLOSED) this.closed.push(transport.id);
    });
    this.on(transport, "newproducer", (producer) => {
      const original = this.producers.get(producer.id);
      if (original) return void (site.home = original.entry.site.home);
      const source = { producer, entry, scales: layerScales(producer) };
      keep(entry.producers, source, producer);
      this.producers.set(producer.id, source);
      this.on(producer, "close", () => {
        this.producers.delete(producer.id);
        this.#places.delete(source.placeKey);
      });
    });
    this.on(transport, "newconsumer", (consumer) => {
      const source = this.producers.get(consumer.producerId);
      if (!source) return;
      const item = { consumer, source, holes: 0 };
      keep(entry.consumers, item, consumer);
      this.on(consumer, "layerschange", (layers) => {
        // A switch may skip a sequence number on purpose.
        if (layers && layers.spatialLayer !== item.layer) item.holes += 1;
        [item.layer, item.withheld] = [layers?.spatialLayer, false];
      });
    });
  }

  /** A consumer's appData is not read: applications as often put the sender in it as the viewer. */
  #identity({ transport, site, type, producers, consumers }, producer) {
    const [first] = producers, [watched] = consumers;
    const ofRoom = ({ id, name, ...rest }) => rest;
    const { room, tenant } = watched?.source.identity ?? {};
    const own = producer ?? first?.producer;
    const identity = merged(
      room ? { room, tenant } : { room: site.home.id },
      ofRoom(this.identify(site.home)), ofRoom(this.identify(site.router)),
      own ? this.identify(own) : {},
      // What comes through a pipe is many people's.
      type === "pipe" ? {} : this.identify(transport),
    );
    const tuple = transport.iceSelectedTuple ?? transport.tuple;
    identity.tenant = identity.tags.tenant ?? identity.tenant;
    identity.id ??= identity.name;
    if (identity.id === undefined) {
      const host = tuple?.remoteIp?.includes(":") ? `[${tuple.remoteIp}]` : tuple?.remoteIp;
      const name = host && type !== "pipe" ? `${host}:${tuple.remotePort}` : undefined;
      Object.assign(identity, { id: type === "pipe" ? own.id : transport.id, name, unnamed: true });
    }
    return identity;
  }

  /** A person's first camera pairs with their first microphone, and so does a screen with its sound. */
  #describe(source) {
    const { producer } = source;
    const { room, tenant, id, name } = (source.identity = this.#identity(source.entry, producer));
    const screen = isScreen(producer.appData);
    const keyOf = (place) => JSON.stringify([room, tenant, id, producer.kind, screen, place]);
    if (!producer.closed && source.placeKey !== keyOf(source.place)) {
      this.#places.delete(source.placeKey);
      for (source.place = 0; this.#places.has(keyOf(source.place)); ) source.place += 1;
      this.#places.add((source.placeKey = keyOf(source.place)));
    }
    source.description = { kind: producer.kind, sender: { id, name }, screen, place: source.place,
      scales: source.scales };
  }

  async #readProducer(source) {
    const { producer } = source, [codec] = producer.rtpParameters.codecs;
    const stats = await producer.getStats();
    return { id: producer.id, source: source.description, mimeType: codec.mimeType,
      clockRate: codec.clockRate, paused: producer.paused,
      layersSent: producer.score.filter((each) => each.score > 0).length,
      streams: stats.map(counters) };
  }

  async #readConsumer(item) {
    const { consumer, source } = item, [codec] = consumer.rtpParameters.codecs;
    const idle = consumer.paused || consumer.producerPaused;
    const stats = idle && item.idleStats || await consumer.getStats();
    item.idleStats = idle && stats;
    const inbound = stats.find((each) => each.type === "inbound-rtp");
    countHoles(item, inbound);
    return {
      id: consumer.id, producerId: source.entry.type === "pipe" ? undefined : consumer.producerId,
      source: source.description, mimeType: codec.mimeType, clockRate: codec.clockRate,
      paused: consumer.paused, producerPaused: consumer.producerPaused,
      holes: item.holes, senderLoses: source.entry.lossReceived > 0 || undefined,
      layers: ["simulcast", "svc"].includes(consumer.type) ? await layersOf(item, inbound) : undefined,
      streams: stats.filter((each) => each.type === "outbound-rtp").map(counters),
    };
  }

  async #read(entry) {
    const { transport, producers, consumers } = entry;
    for (const source of producers) this.#describe(source);
    for (const { source } of consumers) {
      if (!source.description || !this.transports.has(source.entry)) this.#describe(source);
    }
    const { room, tenant, id, name, tags, unnamed } = this.#identity(entry);
    // A producer or a consumer that closes meanwhile is left out, which tells qoemon of its end.
    const all = async (items, read) => {
      const list = [...items], found = [];
      for (let start = 0; start < list.length; start += REQUESTS_AT_ONCE) {
        const some = list.slice(start, start + REQUESTS_AT_ONCE);
        found.push(...await Promise.all(some.map((item) => read(item).catch(ignore))));
      }
      return found.filter(Boolean);
    };
    const [[stats], produced, consumed] = await Promise.all([
      transport.getStats(),
      all(producers, (source) => this.#readProducer(source)),
      all(consumers, (item) => this.#readConsumer(item)),
    ]);
    if (transport.closed) return undefined;
    const tuple = transport.iceSelectedTuple ?? transport.tuple;
    [entry.read, entry.lossReceived] = [true, stats.rtpPacketLossReceived];
    return {
      id: transport.id, clock: clock(), room, tenant, person: { id, name }, unnamed, tags,
      address: tuple?.remoteIp, protocol: tuple?.protocol,
      iceState: transport.iceState, dtlsState: transport.dtlsState,
      bytesReceived: stats.bytesReceived, producers: produced, consumers: consumed,
    };
  }

  /** Reads the transports whose turn it is, until about that many requests have been made. */
  async readNext(requests, warn) {
    const found = [];
    let made = 0, batch = [], size = 0;
    const flush = async () => {
      found.push(...(await Promise.all(batch)).filter(Boolean));
      [batch, size] = [[], 0];
    };
    for (let left = this.transports.size; left > 0 && made < requests; left -= 1) {
      const [entry] = this.transports, tracks = entry?.producers.size + entry?.consumers.size;
      if (!entry) break;
      this.transports.delete(entry);
      this.transports.add(entry);
      if (!tracks && !entry.read) continue;
      batch.push(this.#read(entry).catch((error) => void (entry.transport.closed || warn(error))));
      made += 1 + tracks;
      if ((size += 1 + tracks) >= REQUESTS_AT_ONCE) await flush();
    }
    await flush();
    return { transports: found, made };
  }
}

/** Copies of the videos that qoemon asks for, as plain RTP. */
class Forwards {
  #consumers = new Map(); // By producer id.
  #transports = new Map(); // By router.

  get ssrcs() {
    const open = [...this.#consumers].filter(([, { consumer }]) => !consumer.closed);
    return Object.fromEntries(open.map(([id, { consumer }]) => [id, consumer.rtpParameters.encodings[0].ssrc]));
  }

  async follow({ forward = [], keyframes = [], port }, socket, producers) {
    for (const [id, { consumer }] of this.#consumers) {
      if (consumer.closed || !forward.includes(id)) {
        consumer.close();
        this.#consumers.delete(id);
      } else if (consumer.paused) {
        // Only now has qoemon been told its SSRC. mediasoup asks for a keyframe as it resumes.
        await consumer.resume().catch(ignore);
      } else if (keyframes.includes(id)) {
        await consumer.requestKeyFrame().catch(ignore);
      }
    }
    const used = new Set([...this.#consumers.values()].map((each) => each.router));
    for (const [router, transport] of this.#transports) {
      if (used.has(router)) continue;
      transport.close();
      this.#transports.delete(router);
    }
    for (const id of forward) {
      const source = producers.get(id);
      if (source?.producer.kind === "video" && !this.#consumers.has(id)) {
        await this.#start(source, socket, port);
      }
    }
  }

  async #start({ producer, entry: { site: { router } } }, socket, port) {
    if (!this.#transports.has(router)) {
      const transport = await router.createPlainTransport({
        // The application's own range of ports may have none to spare.
        listenInfo: { protocol: "udp", ip: socket.localAddress, portRange: { min: 32768, max: 60999 } },
        appData: { qoemon: true },
      });
      this.#transports.set(router, transport);
      await transport.connect({ ip: socket.remoteAddress, port });
    }
    // qoemon sends no feedback, so congestion control would hold the lowest layer.
    const codecs = router.rtpCapabilities.codecs.map((codec) => ({
      ...codec, rtcpFeedback: codec.rtcpFeedback.filter((each) => ["pli", "fir"].includes(each.parameter)),
    }));
    const consumer = await this.#transports.get(router).consume({
      producerId: producer.id, rtpCapabilities: { codecs }, paused: true, enableRtx: false,
      appData: { qoemon: true },
    });
    this.#consumers.set(producer.id, { consumer, router });
  }
}

function poster(url, secret) {
  const http = require(url.protocol === "https:" ? "node:https" : "node:http");
  const options = { method: "POST", agent: new http.Agent({ keepAlive: true, maxSockets: 1 }),
    headers: { "Content-Type": "application/json" }, auth: secret ? `mediasoup:${secret}` : undefined };
  return (body) => new Promise((resolve, reject) => {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const request = http.request(url, { ...options, signal }, (response) => {
      const { localAddress, remoteAddress } = response.socket;
      let answer = "";
      response.setEncoding("utf8").on("error", reject).on("data", (part) => {
        if ((answer += part).length > LONGEST_ANSWER) request.destroy(new Error("the answer is too long"));
      });
      response.on("end", () => (response.statusCode === 200
        ? resolve({ answer, socket: { localAddress, remoteAddress } })
        : reject(new Error(`it answers ${response.statusCode} ${answer.slice(0, 40).trim()}`))));
    });
    // A post that waits must not keep the application from exiting.
    request.on("socket", (socket) => socket.unref()).on("error", reject).end(body);
  }).then(({ answer, socket }) => ({ answer: JSON.parse(answer), socket }));
}

/** qoemon.d.cts describes the options. */
function watch(mediasoup, options) {
  const stopped = new AbortController();
  let warnedAt = -Infinity;
  const warn = (error) => {
    if (clock() - warnedAt < 600) return;
    warnedAt = clock();
    console.warn(`qoemon: calls are not being reported in full: ${error?.message ?? error}`);
  };
  const guarded = (action) => (...values) => {
    try {
      return stopped.signal.aborted ? undefined : action(...values);
    } catch (error) {
      return warn(error);
    }
  };
  guarded(() => {
    const { identify = (object) => object.appData, ...rest } = options ?? {};
    const server = new Server(mediasoup.observer ? mediasoup : mediasoup.default, guarded(identify), guarded);
    report(server, rest, stopped.signal, warn).catch(warn);
  })();
  return { close: () => stopped.abort() };
}

async function report(server, options, signal, warn) {
  const { url = "http://127.0.0.1:9980", secret, file, requestsPerSecond = 800 } = options;
  const send = url && poster(new URL(url), secret), forwards = new Forwards();
  const head = { mediasoup: FORMAT, server: text(options.server ?? hostname()), process: randomUUID() };
  let answer, pictures = false, credit = 0, began = clock(), pause = 0;
  while (await sleep(pause, true, { ref: false, signal }).catch(ignore)) {
    const seconds = Math.min(clock() - began, 2), closed = server.closed.splice(0);
    began = clock();
    // A qoemon that has many gateways to follow asks for a longer round.
    const wanted = answer?.roundSeconds > 1 ? server.requests / answer.roundSeconds : Infinity;
    const rate = Math.max(Math.min(requestsPerSecond, wanted), server.requests / LONGEST_ROUND_SECONDS);
    // While qoemon is down, nothing is read: an empty post finds out when it is back.
    credit = answer || file ? Math.min(credit, 0) + rate * seconds : 0;
    const { transports, made } = await server.readNext(credit, warn);
    credit -= made;
    const pipePorts = [...server.pipes].map((pipe) => pipe.tuple.localPort);
    const body = JSON.stringify({ ...head, time: Date.now() / 1000, clock: clock(),
      workers: server.workers, transports, closed, pipePorts, pictures, forwards: forwards.ssrcs });
    if (file) await appendFile(file, `${body}\n`, { mode: 0o600 }).catch(warn);
    const reply = send ? await send(body).catch(warn) : undefined;
    answer = reply?.answer;
    pictures = Boolean(answer && (options.pictures ?? /^(127\.|::1$)/.test(reply.socket.remoteAddress)));
    await forwards.follow(pictures ? answer : {}, reply?.socket, server.producers).catch(warn);
    pause = Math.max((answer || file ? POST_MS : RETRY_MS) - 1000 * (clock() - began), POST_MS / 10);
  }
  await forwards.follow({});
}

module.exports = { watch };
