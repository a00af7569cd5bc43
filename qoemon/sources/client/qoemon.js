// Tells qoemon what a browser gets of a call:  qoemon.watch(peerConnection, {room, participant}).
// It only reads the connection, and none of its failures reaches the application.
(() => {
  "use strict";
  const URL_OF_STATS = new URL("stats", document.currentScript?.src ?? location.href).href;
  const KEPT_SECONDS = 25;
  const AUDIBLE_SAMPLES = 2400, FLOWING_RATE = 4;
  const LARGEST_POST = 400000;
  // All that leaves the browser. Addresses, certificates and devices are not among it.
  const RTP = `ssrc rtxSsrc fecSsrc kind mediaType mid codecId remoteId trackId contentType
    nackCount pliCount firCount qpSum frameWidth frameHeight`;
  const PLAYED = `framesReceived framesDecoded framesDropped freezeCount totalFreezesDuration
    totalPausesDuration totalInterFrameDelay totalSquaredInterFrameDelay totalSamplesReceived
    concealedSamples silentConcealedSamples jitterBufferDelay jitterBufferEmittedCount`;
  const FIELDS = Object.fromEntries(Object.entries({
    "inbound-rtp": `${RTP} ${PLAYED} timestamp packetsReceived bytesReceived packetsLost jitter
      packetsDiscarded retransmittedPacketsReceived lastPacketReceivedTimestamp
      estimatedPlayoutTimestamp`,
    "outbound-rtp": `${RTP} mediaSourceId active packetsSent bytesSent retransmittedPacketsSent
      rid scalabilityMode framesEncoded qualityLimitationDurations`,
    "remote-inbound-rtp": "packetsLost jitter roundTripTime roundTripTimeMeasurements",
    "remote-outbound-rtp": "packetsSent reportsSent",
    "track": `${PLAYED} frameWidth frameHeight`,
    "codec": "mimeType",
    "transport": "selectedCandidatePairId iceState dtlsState iceLocalUsernameFragment",
    "candidate-pair": `selected nominated localCandidateId bytesReceived requestsSent
      responsesReceived currentRoundTripTime`,
    "local-candidate": "candidateType protocol relayProtocol",
  }).map(([type, names]) => [type, ["type", "id", ...names.split(/\s+/)]]));

  const asked = (hint, track) => {
    try {
      return track ? hint?.(track) ?? undefined : undefined;
    } catch {
      return undefined;
    }
  };

  function shownSize(track) {
    const shown = [...document.querySelectorAll("video")]
      .filter((video) => video.srcObject?.getVideoTracks?.().includes(track))
      .sort((one, other) => other.clientWidth - one.clientWidth)[0];
    return shown && [shown.clientWidth, shown.clientHeight].map((it) => it * devicePixelRatio);
  }

  // Adds what only the page knows. False if the track is no longer part of the call.
  function annotate(entry, report, transceivers, options) {
    const inbound = report.type === "inbound-rtp";
    const found = transceivers.find((it) => it.mid !== null && it.mid === report.mid)
      ?? transceivers.find((it) => inbound && it.receiver.track.id === report.trackIdentifier);
    if (!found) return true;
    if (!(inbound ? /recv/ : /send/).test(found.currentDirection)) return false;
    const { track } = inbound ? found.receiver : found.sender;
    if (inbound) {
      entry.sender = asked((it) => options.senders?.(it)?.toString().slice(0, 128), track);
      entry.muted = asked((it) => options.muted && Boolean(options.muted(it)), track);
      entry.screen = asked(options.screens, track) ? true : undefined;
      const size = asked((it) => it.kind === "video" && shownSize(it), track);
      if (size) [entry.shownWidth, entry.shownHeight] = size.map(Math.round);
    } else {
      entry.muted = !track?.enabled || track.readyState === "ended";
      entry.screen = track?.getSettings().displaySurface ? true : undefined;
    }
    return true;
  }

  async function statsOf(connection, options) {
    const reports = [...(await connection.getStats()).values()];
    const transceivers = connection.getTransceivers();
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
      const isTrack = /^(in|out)bound-rtp$/.test(report.type);
      return !isTrack || annotate(entry, report, transceivers, options) ? [entry] : [];
    });
  }

  // Changes when something happens whose time matters.
  function news(stats, before) {
    const old = new Map(before.map((it) => [it.id, it]));
    return JSON.stringify(stats.map((it) => {
      const rise = (name) => it[name] - old.get(it.id)?.[name];
      const audible = it.concealedSamples - (it.silentConcealedSamples ?? 0);
      return [
        it.id, it.muted, it.active, it.frameHeight, it.packetsLost, it.nackCount, it.freezeCount,
        it.totalPausesDuration, Math.floor(audible / AUDIBLE_SAMPLES),
        it.requestsSent - it.responsesReceived,
        ...["packetsReceived", "framesDecoded"].map((name) => rise(name) >= FLOWING_RATE),
        it.type === "candidate-pair" && Math.floor(Math.log(1 + rise("bytesReceived")) / 2),
      ];
    }));
  }

  // One participant's connections share their posts.
  const outboxes = new Map();

  function outboxOf(options) {
    const { room, participant, url = URL_OF_STATS } = options;
    const key = JSON.stringify([url, room, participant]);
    if (!outboxes.has(key)) {
      outboxes.set(key, { url, waiting: [], posting: false, postedAt: performance.now() });
    }
    return Object.assign(outboxes.get(key), { tokenOption: options.token });
  }

  async function post(box, last) {
    // A browser lets 64 KB outlive a page. Counters run on, so the oldest samples can be spared.
    let room = last ? 16000 : LARGEST_POST;
    const sent = box.waiting.splice(0).reverse()
      .filter((it, place) => (room -= it.json.length) > 0 || !place).reverse();
    const abort = new AbortController(), timer = setTimeout(() => abort.abort(), 4000);
    Object.assign(box, { posting: true, postedAt: performance.now() });
    try {
      if (typeof box.tokenOption !== "function") box.token = box.tokenOption;
      else if (!last || !box.token) box.token = await box.tokenOption();
      await fetch(box.url, {
        method: "POST", body: `[${sent.map((it) => it.json)}]`, keepalive: last,
        headers: box.token ? { Authorization: `Bearer ${box.token}` } : {},
        signal: abort.signal, credentials: "omit", referrerPolicy: "strict-origin", priority: "low",
      });
    } catch {
      box.waiting.unshift(...sent);
    }
    clearTimeout(timer);
    box.posting = false;
  }

  function follow(peer, options) {
    const { room, participant } = options, box = outboxOf(options);
    const connection = options.connection ?? Math.random().toString(36).slice(2, 10);
    const seconds = Math.min(Math.max(Number(options.seconds) || 5, 1), 10);
    let reading = false, stopped = false, last = { stats: [] };

    function add(state, stats) {
      // Unlike Date.now(), this clock never steps.
      const at = performance.now(), time = (performance.timeOrigin + at) / 1000;
      const json = JSON.stringify({ time, room, participant, connection, state, stats });
      const sample = { at, json, stats, news: state + news(stats, last.stats) };
      // Of a run of uneventful seconds, the first and the latest tell all.
      sample.uneventful = sample.news === last.news;
      const spare = sample.uneventful && last.uneventful && last;
      box.waiting = box.waiting.filter((it) => it !== spare && at - it.at < 1000 * KEPT_SECONDS);
      box.waiting.push(last = sample);
    }

    async function tick() {
      if (reading) return;
      reading = true;
      try {
        if (peer.connectionState === "closed") return stop();
        const stats = await statsOf(peer, options);
        if (stopped) return;
        add(peer.connectionState, stats);
        const due = performance.now() - box.postedAt > 1000 * seconds - 100;
        if (due && !box.posting) post(box, false);
      } catch {
        // The next second may go better.
      } finally {
        reading = false;
      }
    }

    function stop() {
      if (stopped) return;
      stopped = true;
      clearInterval(ticker);
      removeEventListener("pagehide", stop);
      add("closed", []);
      post(box, true);
    }

    JSON.stringify([connection, peer.getStats.name]);  // throws now, and not at each tick
    const ticker = setInterval(tick, 1000);
    addEventListener("pagehide", stop);
    tick();
    return { stop };
  }

  function watch(peer, options) {
    try {
      return follow(peer, options ?? {});
    } catch (error) {
      console.warn("qoemon.watch takes an RTCPeerConnection and plain options:", error);
      return { stop() {} };
    }
  }

  globalThis.qoemon = { watch };
})();
