// One window of the chosen stream, in full.

const LEAST_SHOWN_COST = 0.05;
const WIDEST_COST = 4; // from 5 down to 1

const section = (title, ...children) =>
  html("section", { "data-key": title }, html("h3", {}, title), children);
const note = (...children) => html("p", { class: "minor" }, children);

/** Rows of a name and a value. Those with no value are left out. */
const facts = (pairs) =>
  html("dl", {}, pairs.map(([name, value]) =>
    present([value]).length > 0 && html("div", {}, html("dt", {}, name), html("dd", {}, value))));

const costBars = (record) =>
  Object.entries(record.costs ?? {})
    .filter(([, cost]) => cost >= LEAST_SHOWN_COST)
    .sort((a, b) => b[1] - a[1])
    .map(([cause, cost]) => html("div", { class: "cost", title: "What it takes off the MOS" },
      html("span", {}, cause), html("progress", { max: WIDEST_COST, value: cost }), html("b", {}, `−${cost.toFixed(1)}`)));

const finding = (badge, title, ...text) =>
  html("div", { class: "finding" }, badge, html("div", {}, html("b", {}, title), text));

/** History keeps no seconds for a rule, so the first gets those of the longest damage. */
function ruleSeconds({ outage_seconds: outage, video, audio }) {
  const longest = Math.max(video?.frozen_seconds ?? 0, WINDOW_SECONDS * (audio?.concealed_ratio ?? 0));
  return 2 * outage >= longest ? outage : longest;
}

/** The first rule found most of the damage. */
function evidenceOf(record) {
  const [evidence, length] = [RULES[record.rules?.[0]], ruleSeconds(record)];
  return evidence && length >= 0.1 &&
    html("p", { title: record.rules.join(", ") }, `The evidence is that ${evidence.replace("{}", seconds(length))}.`);
}

function causes(record) {
  const { mos, reason, frame_mos: looks, picture_status: status } = record;
  const picture = pictureCause(record);
  const aboutStatus = status && status !== "scored" && (PICTURE_STATUSES[status] ?? status);
  return html("section", { id: "causes" },
    html("h3", {}, period(record.time - WINDOW_SECONDS, record.time)),
    finding(scoreBadge(mos, "MOS"), mos == null ? `No score: ${reason}` : reason,
      REASONS[reason] ?? reason?.split(" and ").map((cause) => REASONS[cause]).join(" ")),
    evidenceOf(record),
    costBars(record),
    record.blame && html("p", { class: "fault" }, blameTag(record.blame), BLAME_DETAILS[record.blame_detail]),
    marksOf(record).map((name) => note(markTag(name), MARKS[name])),
    looks != null && finding(scoreBadge(looks, "Picture"), picture ?? "picture", PICTURE_CAUSES[picture] ?? "How the decoded frames look.",
      record.picture_loss >= LEAST_SHOWN_COST && ` The call cost it ${record.picture_loss.toFixed(1)}.`),
    aboutStatus && note(looks == null ? "No picture score. " : "Picture: ", aboutStatus));
}

function features(record) {
  if (!record.features) return null;
  const pairs = Object.entries(record.features).map(([name, value]) => {
    const text = featureText(name, value);
    const outside = text && record.outside_training?.includes(name);
    return [
      html("span", { title: name }, FEATURES[name] ?? name.replace(/_(ratio|seconds)$/, "").replaceAll("_", " ")),
      outside ? html("mark", { title: MARKS.extrapolated }, text) : text,
    ];
  });
  return section("What the model saw", facts(pairs),
    record.evidence === "reports" && note("No RTP is seen, so the frame figures are estimated from packet counts."));
}

function trackFacts(title, track) {
  if (!track) return null;
  const counted = track.packets_expected > 0 && track.packets_lost != null;
  return section(title, facts([
    ["Frozen", seconds(track.frozen_seconds)],
    ["Freezes", track.freezes],
    ["Concealed", percent(track.concealed_ratio)],
    ["Lost", counted && `${whole(track.packets_lost)} of ${whole(track.packets_expected)}`],
    ["Shown", frameRate(track.shown_frame_rate)],
    ["Size", track.height && (track.width ? `${track.width} × ${track.height}` : `${track.height}p`)],
    ["Bit rate", bitrate(track.bitrate)],
    ["Jitter", milliseconds(track.jitter_seconds)],
    ["Codec", track.codec && wireText(track.codec)],
    ["SSRC", ssrcText(track.ssrc)],
  ]));
}

const windowView = (record, identity) => [
  causes(record),
  html("div", { class: "tracks" }, trackFacts("Video", record.video), trackFacts("Audio", record.audio)),
  section("Path", facts([
    ["Outage", record.outage_seconds > 0 && seconds(record.outage_seconds)],
    ["Delay", milliseconds(record.delay_seconds)],
    ["Round trip", milliseconds(record.rtt_seconds)],
    ["Picture after sound", milliseconds(record.sync_seconds)],
    ["Known from", joined([...new Set([record.evidence, record.source])])],
    ...Object.entries(IDENTITY_FIELDS).map(([field, name]) =>
      [name, identity?.[field] && wireText(identity[field])]),
  ])),
  features(record),
];
