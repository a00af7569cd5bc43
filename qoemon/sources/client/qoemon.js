// Tells qoemon what a browser gets of a call:  qoemon.watch(call, {room, participant}), where
// `call` is an RTCPeerConnection, mediasoup's Device, LiveKit's Room or a JitsiConference.
// It only reads them, and none of its failures reaches the application.
(() => {
  "use strict";
  const page = globalThis.document;  // React Native has none
  const SCRIPT_URL = page?.currentScript?.["src"];
  const DEFAULT_URL = page ? new URL("stats", SCRIPT_URL || location.href).href : undefined;
  const KEPT_SECONDS = 25, INACTIVE_SECONDS = 15;
  const AUDIBLE_SAMPLES = 2400, FLOWING_RATE = 4, NOTABLE_DELAY_SECONDS = 0.1;
  const PROBES = [0, 1234];  // SSRCs on which libwebrtc and mediasoup test the bandwidth
  const LARGEST_POST = 400000;
  // All that leaves the browser. Addresses, certificates and devices are not among it.
  const RTP = `ssrc rtxSsrc fecSsrc kind mid codecId remoteId trackId contentType
    nackCount pliCount qpSum frameWidth frameHeight`;
  const PLAYED = `framesReceived framesDecoded freezeCount totalFreezesDuration
    totalPausesDuration totalInterFrameDelay totalSquaredInterFrameDelay totalSamplesReceived
    concealedSamples silentConcealedSamples jitterBufferDelay jitterBufferEmittedCount`;
  const FIELDS = Object.fromEntries(Object.entries({
    "inbound-rtp": `${RTP} ${PLAYED} timestamp packetsReceived bytesReceived packetsLost jitter
      retransmittedPacketsReceived lastPacketReceivedTimestamp estimatedPlayoutTimestamp`,
    "outbound-rtp": `${RTP} mediaSourceId active packetsSent bytesSent retransmittedPacketsSent
      rid framesEncoded qualityLimitationDurations`,
    "remote-inbound-rtp": "packetsLost jitter roundTripTime",
    "remote-outbound-rtp": "packetsSent",
    "track": `${PLAYED} frameWidth frameHeight`,
    "codec": "mimeType",
    "transport": "selectedCandidatePairId iceState dtlsState iceLocalUsernameFragment",
    "candidate-pair": `selected nominated localCandidateId bytesReceived requestsSent
      responsesReceived currentRoundTripTime`,
    "local-candidate": "candidateType protocol relayProtocol",
  }).map(([type, names]) => [type, ["type", "id", ...names.split(/\s+/)]]));

  const now = () => performance.now();
  // Unlike Date.now(), this clock never steps.
  const TIME_ORIGIN = performance.timeOrigin ?? Date.now() - now();
  const text = (value) => value?.toString().slice(0, 128) || undefined;

  function attempt(action, ...given) {
    try {
      return action?.(...given) ?? undefined;
    } catch {
      return undefined;
    }
  }

  /**
   * What an SDK knows at one moment. The functions below give it for each SDK.
   * @typedef {object} View
   * @property {Connection[]} connections
   * @property {string} [room]
   * @property {string} [participant] The SDK's id of this browser's user.
   * @property {string} [name]
   * @property {string} [token]
   *
   * @typedef {object} Connection
   * @property {object} key The same object for as long as the connection lasts.
   * @property {string} state
   * @property {() => Promise<RTCStatsReport> | undefined} getStats
   * @property {Track[]} tracks
   * @property {boolean} [listsAll] A report that matches none of `tracks` is of one that has gone.
   *
   * @typedef {object} Track
   * @property {boolean} inbound
   * @property {MediaStreamTrack | null} track
   * @property {string | null} [mid]
   * @property {number} [ssrc]
   * @property {boolean} [gone]
   * @property {boolean} [inactive] Its direction is turned off, or its connection stands by.
   * @property {boolean} [muted]
   * @property {boolean} [screen]
   * @property {string} [owner] The SDK's id of its sender.
   * @property {string} [sender] Its sender's `participant`.
   * @property {string} [senderName]
   * @property {string} [publication]
   * @property {string} [cname]
   * @property {HTMLElement[]} [elements]
   */

  /**
   * @param {RTCRtpTransceiver[]} transceivers
   * @param {(track: MediaStreamTrack | null, inbound: boolean) => Partial<Track>} [about]
   * @returns {Track[]}
   */
  function tracksOf(transceivers, about) {
    return transceivers.flatMap(({ mid, currentDirection, receiver, sender }) => [true, false]
      .map((inbound) => {
        const { track } = inbound ? receiver : sender;
        const inactive = !currentDirection?.includes(inbound ? "recv" : "send");
        const gone = currentDirection === "stopped";
        return { inbound, mid, track, inactive, gone, ...about?.(track, inbound) };
      }));
  }

  /**
   * @param {RTCPeerConnection} peer
   * @param {Parameters<typeof tracksOf>[1]} [about]
   * @returns {Connection}
   */
  function connectionOf(peer, about) {
    const tracks = tracksOf(peer.getTransceivers(), about);
    return { key: peer, state: peer.connectionState, getStats: () => peer.getStats(), tracks };
  }

  /**
   * A Device does not list its transports, so this follows them from now on.
   * @param {import("mediasoup-client").Device} device
   * @returns {() => View}
   */
  function followMediasoup(device) {
    /** @typedef {import("mediasoup-client").types.Consumer} Consumer */
    /** @typedef {import("mediasoup-client").types.Producer} Producer */
    /** @type {Map<import("mediasoup-client").types.Transport, Set<Consumer | Producer>>} */
    const transports = new Map();
    device.observer.on("newtransport", (transport) => {
      const flows = new Set();
      /** @param {Consumer | Producer} flow */
      const add = (flow) => {
        flows.add(flow);
        /** @type {Consumer} */ (flow).observer.on("close", () => flows.delete(flow));
      };
      transports.set(transport, flows);
      transport.observer.on("newproducer", add).on("newconsumer", add);
      transport.observer.on("close", () => transports.delete(transport));
    });
    return () => ({
      connections: [...transports].map(([transport, flows]) => ({
        key: transport.handler["_pc"] ?? transport,
        state: transport.connectionState,
        getStats: () => transport.getStats(),
        listsAll: true,
        tracks: [...flows].map((flow) => ({
          inbound: "producerId" in flow,
          track: flow.track,
          mid: flow.localId,
          ssrc: flow.rtpParameters.encodings?.[0]?.ssrc,
          muted: flow.paused,
          screen: Boolean(flow.appData.screen),
          sender: text(flow.appData.participant),
          publication: "producerId" in flow ? flow.producerId : flow.id,
          cname: flow.rtpParameters.rtcp?.cname,
        })),
      })),
    });
  }

  /**
   * @param {import("livekit-client").Room} room
   * @returns {View}
   */
  function viewLiveKit(room) {
    /** @type {Map<MediaStreamTrack | null | undefined, Partial<Track>>} */
    const known = new Map(), me = room.localParticipant;
    for (const person of [me, ...room.remoteParticipants.values()]) {
      for (const it of person.getTrackPublications().filter((each) => each.track)) {
        known.set(it.track?.mediaStreamTrack, {
          owner: person.identity,
          senderName: person.name,
          muted: it.isMuted || !it.isEnabled,  // the latter is a tile that is out of sight
          screen: it.source.startsWith("screen_share"),
          elements: it.track?.attachedElements,
        });
      }
    }
    // A full reconnect replaces these. A sent track may be a copy, for a second codec.
    const { publisher, subscriber } = room.engine?.pcManager ?? {};
    const connections = [publisher, subscriber].flatMap((transport) => transport ? [{
      key: transport["_pc"] ?? transport,
      state: transport.getConnectionState(),
      getStats: () => transport.getStats(),
      tracks: tracksOf(transport.getTransceivers(),
        (track, inbound) => known.get(track) ?? (inbound ? { gone: true } : {})),
    }] : []);
    const token = room.engine?.["token"];  // the server renews it there
    return { connections, token, room: room.name, participant: me.identity, name: me.name };
  }

  /**
   * @param {any} conference lib-jitsi-meet is not on npm, and neither are its types.
   * @returns {View}
   */
  function viewJitsi(conference) {
    /** @type {Map<MediaStreamTrack | null, Partial<Track>>} */
    const known = new Map(), participant = conference.myUserId();
    const note = (owner, senderName, tracks) => tracks.forEach((it) => known.set(it.getTrack(), {
      owner, senderName, muted: it.isMuted(), screen: it.getVideoType?.() === "desktop",
    }));
    note(participant, undefined, conference.getLocalTracks());
    for (const it of conference.getParticipants()) {
      note(it.getId(), it.getDisplayName(), it.getTracks());
    }
    // While two people talk from peer to peer, the bridge's connection stands by.
    const direct = Boolean(conference.isP2PActive());
    const connections = conference.getMediaSessions()
      .filter((session) => session.peerconnection && (direct || !session.isP2P))
      .map((session) => connectionOf(session.peerconnection.peerconnection, (track, inbound) =>
        direct && !session.isP2P ? { inactive: true }
          : known.get(track) ?? (inbound ? { gone: true } : {})));
    const name = conference.room?.getFromPresence?.("nick")?.value;
    return { connections, participant, name, room: conference.getName() };
  }

  /** @returns {(call: any) => View} */
  function viewerOf(call) {
    if (call.getTransceivers) return (peer) => ({ connections: [connectionOf(peer)] });
    if (call.createRecvTransport) return followMediasoup(call);
    if (call.remoteParticipants) return viewLiveKit;
    if (call.getMediaSessions) return viewJitsi;
    throw new TypeError("this is none of them");
  }

  /** @param {Track} found */
  function shownSize({ track, elements }) {
    const showing = (video) => video.srcObject?.getVideoTracks?.().includes(track);
    const [widest] = [...elements ?? [], ...[...page.querySelectorAll("video")].filter(showing)]
      .sort((one, other) => other.clientWidth - one.clientWidth);
    return widest && [widest.clientWidth, widest.clientHeight].map((it) => it * devicePixelRatio);
  }

  /**
   * What only the page knows of a track.
   * @param {Track} found
   */
  function annotations(found, options, usesSdkIds) {
    const { track, owner } = found;
    const publication = text(found.publication ?? (usesSdkIds ? undefined : owner));
    const isOff = found.inactive || !track?.enabled || track.readyState === "ended";
    if (!found.inbound) {
      const screen = found.screen || attempt(() => track.getSettings().displaySurface);
      const muted = Boolean(isOff || found.muted);
      return { publication, muted, screen: screen ? true : undefined };
    }
    const hint = (name) => attempt(options[name], track);
    const sender = text(hint("senders") ?? found.sender ?? (usesSdkIds ? owner : undefined));
    const size = track.kind === "video" && attempt(shownSize, found) || [];
    const [shownWidth, shownHeight] = size.map(Math.round);
    return {
      ...(sender ? { sender } : { publication, cname: text(found.cname ?? owner) }),
      senderName: text(found.senderName),
      muted: isOff || found.muted || (options.muted ? Boolean(hint("muted")) : found.muted),
      screen: found.screen || hint("screens") ? true : undefined,
      shownWidth, shownHeight,
    };
  }

  /**
   * The reports that qoemon reads. `annotate` gives nothing for a track that is to be left out.
   * @param {Connection} connection
   * @param {(found: Track, id: string) => object | undefined} annotate
   */
  async function statsOf(connection, annotate) {
    const reports = [];
    (await connection.getStats()).forEach((it) => reports.push(it));
    const chosen = new Set(reports.map((it) => it.selectedCandidatePairId));
    const pairs = reports.filter((it) => it.type === "candidate-pair"
      && (chosen.has(it.id) || it.selected || (chosen.size === 1 && it.nominated)));
    const used = new Set([
      ...pairs.flatMap((it) => [it.id, it.localCandidateId]),
      ...reports.map((it) => it.codecId),
    ]);
    return reports.flatMap((report) => {
      const names = FIELDS[report.type];
      if (!names || (/candidate|codec/.test(report.type) && !used.has(report.id))) return [];
      const entry = Object.fromEntries(names.map((name) => [name, report[name] ?? undefined]));
      if (!/^(in|out)bound-rtp$/.test(report.type)) return [entry];
      entry.kind ??= report.mediaType;  // its name in older Safari
      const inbound = report.type === "inbound-rtp";
      const probes = PROBES.includes(report.ssrc) && !report.framesDecoded;
      if (inbound && entry.kind === "video" && probes) return [];
      const tracks = connection.tracks.filter((it) => it.inbound === inbound);
      const found = tracks.find((it) => it.mid && it.mid === report.mid)
        ?? tracks.find((it) => it.ssrc && it.ssrc === report.ssrc)
        ?? tracks.find((it) => inbound && it.track.id === report.trackIdentifier);
      if (!found) return inbound && connection.listsAll ? [] : [entry];
      const added = annotate(found, report.id);
      return added ? [{ ...entry, ...added }] : [];
    });
  }

  // It changes when something happens whose time matters, such as loss or a mute.
  function digest(stats, before, levels) {
    const old = new Map(before.map((it) => [it.id, it]));
    return JSON.stringify(stats.map((it) => {
      const rise = (name) => it[name] - old.get(it.id)?.[name];
      // A level stays as it was until its value has moved by 1, so that noise is no event.
      const level = (name, value, key = name + it.id) => Number.isFinite(value)
        && (Math.abs(value - levels[key]) < 1 ? levels[key] : levels[key] = value);
      const audible = it.concealedSamples - (it.silentConcealedSamples ?? 0);
      return [
        it.id, it.muted, it.active, it.frameHeight, it.packetsLost, it.nackCount, it.freezeCount,
        it.totalPausesDuration, Math.floor(audible / AUDIBLE_SAMPLES),
        it.requestsSent - it.responsesReceived,
        ...["packetsReceived", "framesDecoded"].map((name) => rise(name) >= FLOWING_RATE),
        it.type === "candidate-pair" && level("rate", Math.log(1 + rise("bytesReceived"))),
        level("delay", (it.roundTripTime ?? it.currentRoundTripTime) / NOTABLE_DELAY_SECONDS),
        level("jitter", 2 * it.jitter / NOTABLE_DELAY_SECONDS),
      ];
    }));
  }

  // Unchecked, since only qoemon can check them. They tell whom the posts will count for.
  function claimsOf(token) {
    return attempt(() => {
      const bytes = atob(token.split(".")[1].replace(/-/g, "+").replace(/_/g, "/"));
      const claims = JSON.parse(decodeURIComponent(escape(bytes)));
      const participant = claims.participant ?? claims.sub;
      return { room: claims.room ?? claims.video?.room, participant };
    }) ?? {};
  }

  // One participant's connections share their posts.
  const outboxes = new Map();

  function outboxOf(url, { room, participant }, watcherId) {
    const key = JSON.stringify([url, room ?? watcherId, participant ?? watcherId]);
    if (!outboxes.has(key)) outboxes.set(key, { url, room, waiting: [], postedAt: now() });
    return outboxes.get(key);
  }

  function enqueue(box, fields, spare) {
    const at = now(), json = JSON.stringify({ time: (TIME_ORIGIN + at) / 1000, ...fields });
    box.waiting = box.waiting.filter((it) => it !== spare && at - it.at < 1000 * KEPT_SECONDS);
    box.waiting.push({ at, json });
    return box.waiting[box.waiting.length - 1];
  }

  // True if qoemon took it. The `last` post may have to outlive the page.
  async function post(box, last) {
    // A browser lets 64 KB outlive a page. Counters run on, so the oldest samples can be spared.
    let bytes = last ? 16000 : LARGEST_POST, status = 0;
    const sent = box.waiting.splice(0).reverse()
      .filter((it, place) => (bytes -= it.json.length) > 0 || !place).reverse();
    const abort = new AbortController(), timer = setTimeout(() => abort.abort(), 4000);
    Object.assign(box, { posting: true, postedAt: now() });
    try {
      if (typeof box.tokenOption !== "function") box.token = box.tokenOption;
      else if (!last || !box.token) box.token = await box.tokenOption();
      // By the room in the URL, a proxy can send all of a call to one daemon.
      const room = claimsOf(box.token).room ?? box.room;
      const query = `${box.url.includes("?") ? "&" : "?"}room=${encodeURIComponent(room)}`;
      const answer = await fetch(room === undefined ? box.url : box.url + query, {
        method: "POST", body: `[${sent.map((it) => it.json)}]`, keepalive: last,
        headers: box.token ? { Authorization: `Bearer ${box.token}` } : {},
        signal: abort.signal, credentials: "omit", referrerPolicy: "strict-origin", priority: "low",
      });
      status = answer.status;
      // A busy qoemon asks for fewer posts.
      const seconds = status === 202 ? Number(answer.headers.get("Retry-After")) : 0;
      box.quietUntil = box.postedAt + 1000 * seconds;
    } catch {
      // Nothing answered.
    }
    if (!status || status >= 500) box.waiting.unshift(...sent);
    clearTimeout(timer);
    box.posting = false;
    return status === 200;
  }

  // By the object that was given to `watch`, and by each connection's key.
  const watchers = new WeakMap(), followers = new WeakMap();
  const newId = () => Math.random().toString(36).slice(2, 10);

  class Watcher {
    constructor(call, options) {
      this.options = options;
      this.id = newId();
      this.view = viewerOf(call);
      // An SDK's object may connect again, so it is watched for as long as the page keeps it.
      this.call = globalThis.WeakRef ? new WeakRef(call) : { deref: () => call };
      this.isOneConnection = Boolean(call.getTransceivers);
      this.followed = new Map();
      this.sdk = {};
      this.reading = this.stopped = false;
      this.handle = {
        stop: () => this.stop(),
        rate: async (stars) => stars >= 1 && stars <= 5 && this.tell({ rating: Number(stars) }),
        fail: () => this.tell({ connection: newId(), state: "failed" }),
      };
      this.ticker = setInterval(() => this.tick(), 1000);
      globalThis.addEventListener?.("pagehide", this.handle.stop);
    }

    /** The SDK's connections. What it says of its user is kept, for use after the call. */
    look() {
      const call = this.call.deref();
      if (!call && !this.held?.connections.length) this.stop();
      const { connections, ...told } = this.view(call);
      if (told.token && told.token !== this.sdk.token) this.sdk = {};
      for (const [name, value] of Object.entries(told)) this.sdk[name] = value || this.sdk[name];
      const open = connections.filter((it) => it.state !== "closed");
      this.held = { connections: open, call: open.length ? call : undefined };
      return open;
    }

    /** Whom a sample is of, and where it goes. */
    address() {
      const { options, sdk } = this, token = options.token ?? sdk.token, claims = claimsOf(token);
      const room = claims.room ?? options.room ?? sdk.room;
      const participant = claims.participant ?? options.participant ?? sdk.participant;
      const { id, tags, name = text(sdk.name), url = DEFAULT_URL } = options;
      const who = { room, participant, name, id, tags };
      const box = Object.assign(outboxOf(String(url), who, this.id), { tokenOption: token });
      const usesSdkIds = typeof token !== "function" && participant === sdk.participant;
      return { who, box, usesSdkIds };
    }

    async tell(fields) {
      try {
        attempt(() => this.look());
        const { who, box } = this.address(), alone = { ...box, waiting: [] };
        enqueue(alone, { ...who, ...fields, stats: [] });
        return await post(alone, true);
      } catch {
        return false;
      }
    }

    async tick() {
      if (this.reading) return;
      this.reading = true;
      try {
        const open = this.look().filter((it) => (followers.get(it.key) ?? this) === this);
        this.close((key) => !open.some((it) => it.key === key));
        if (this.isOneConnection && !this.held.connections.length) this.stop();
        // One connection's failure must not cost the others their sample.
        await Promise.all(open.map((it) => this.read(it).catch(() => {})));
        const seconds = Math.min(Math.max(Number(this.options.seconds) || 5, 1), 10);
        const { box } = this.address(), due = now() - box.postedAt > 1000 * seconds - 100;
        const isQuiet = box.posting || now() < box.quietUntil - 100;
        if (due && box.waiting.length && !isQuiet) post(box, false);
      } catch {
        // The next second may go better.
      } finally {
        this.reading = false;
      }
    }

    /** @param {Connection} connection */
    async read(connection) {
      if (this.stopped) return;
      const { key, state } = connection, { who, box, usesSdkIds } = this.address();
      const id = (this.isOneConnection && this.options.connection) || newId();
      const it = this.followed.get(key) ?? { id, stats: [], levels: {}, inactiveSince: new Map() };
      this.followed.set(key, Object.assign(it, { who, box }));
      followers.set(key, this);
      const before = it.inactiveSince, inactiveSince = new Map();
      const stats = await statsOf(connection, (found, report) => {
        if (found.inactive) inactiveSince.set(report, before.get(report) ?? now());
        // Many gateways only turn a leaver's tracks inactive, so a long pause is an end.
        const isOver = found.gone || now() - inactiveSince.get(report) > 1000 * INACTIVE_SECONDS;
        return isOver ? undefined : annotations(found, this.options, usesSdkIds);
      });
      if (this.followed.get(key) !== it) return;
      // Of a run of uneventful seconds, the first and the latest tell all.
      const summary = state + digest(stats, it.stats, it.levels);
      const uneventful = summary === it.summary;
      const spare = uneventful && it.uneventful && it.queued;
      const queued = enqueue(box, { ...who, connection: it.id, state, stats }, spare);
      Object.assign(it, { stats, summary, uneventful, queued, inactiveSince });
    }

    close(isClosed) {
      const boxes = new Set();
      for (const [key, { id, who, box }] of [...this.followed].filter(([key]) => isClosed(key))) {
        this.followed.delete(key);
        followers.delete(key);
        enqueue(box, { ...who, connection: id, state: "closed", stats: [] });
        boxes.add(box);
      }
      boxes.forEach((box) => post(box, true));
    }

    stop() {
      this.stopped = true;
      clearInterval(this.ticker);
      globalThis.removeEventListener?.("pagehide", this.handle.stop);
      attempt(() => this.close(() => true));
    }
  }

  function watch(call, given) {
    try {
      const known = watchers.get(call), again = known && !known.stopped;
      const options = { ...(again ? known.options : {}), ...given };
      // Bad options throw now, and not at each tick.
      const { room, participant, name, id, tags, connection } = options;
      JSON.stringify([room, participant, name, id, tags, connection]);
      if (!(options.url ?? DEFAULT_URL)) throw new TypeError("there is no page, so give a url");
      const watcher = again ? Object.assign(known, { options }) : new Watcher(call, options);
      watchers.set(call, watcher);
      watcher.tick();
      return watcher.handle;
    } catch (error) {
      console.warn("qoemon.watch takes an RTCPeerConnection, mediasoup's Device, LiveKit's Room or "
        + "a JitsiConference, and plain options:", error);
      return { stop() {}, rate: async () => false, fail: async () => false };
    }
  }

  // A page that loads the script twice keeps the first, which knows what it already watches.
  if (!globalThis.qoemon?.watch) globalThis.qoemon = { watch };
})();
