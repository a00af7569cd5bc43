// One window of the chosen stream, in full.

const LEAST_SHOWN_COST = 0.05;
const WIDEST_COST = 4; // from 5 down to 1

const section = (title, ...children) => html("section", {}, html("h3", {}, title), children);
const note = (...children) => html("p", { class: "minor" }, children);

/** Rows of a name and a value. Those with no value are left out. */
const facts = (rows) =>
  html("dl", {}, rows.map(([name, value]) =>
    value != null && html("div", {}, html("dt", {}, name), html("dd", {}, value))));

function costBar([cause, cost]) {
  const bar = html("i");
  bar.style.width = `${(100 * cost) / WIDEST_COST}%`;
  return html("div", { class: "cost-row" },
    html("span", {}, cause), html("span", { class: "bar" }, bar), html("b", {}, `−${cost.toFixed(1)}`));
}

function verdict(record, title) {
  const reason = record.mos == null ? `No score: ${record.reason}` : record.reason;
  const status = record.picture_status;
  const pictureNote = status && status !== "scored" && (PICTURE_STATUSES[status] ?? status);
  const onlyPicture = gradeOf(record.frame_mos) === "poor" && gradeOf(record.mos) === "good";
  return section(
    title,
    html("p", { class: "verdict" }, scoreBadge(record.mos),
      html("span", {}, html("b", {}, reason), " ", REASONS[record.reason])),
    costsOf(record, LEAST_SHOWN_COST).map(costBar),
    onlyPicture && html("p", {},
      "The decoded picture is poor although the network is fine: look at the camera and encoder."),
    marksOf(record).map((name) => note(markTag(name), MARKS[name])),
    pictureNote && note(record.frame_mos == null ? "No picture score. " : "Picture: ", pictureNote),
  );
}

function features(record) {
  if (!record.features) return null;
  const rows = Object.entries(record.features).map(([name, value]) => {
    const text = featureText(name, value);
    const outside = record.outside_training.includes(name);
    return [
      html("span", { title: name }, FEATURES[name] ?? name),
      outside ? html("mark", { title: MARKS.extrapolated }, text) : text,
    ];
  });
  const inferred = record.evidence === "reports";
  return section("What the model saw", facts(rows),
    inferred && note("No RTP is seen, so the frame figures are estimated from packet counts."));
}

function trackFacts(title, track, roundTrip) {
  if (!track) return null;
  const counted = lossRatio(track) != null;
  return section(title, facts([
    ["Codec", track.codec],
    ["Lost", counted ? `${whole(track.packets_lost)} of ${whole(track.packets_expected)}` : null],
    ["Bit rate", bitrate(track.bitrate)],
    ["Jitter", milliseconds(track.jitter_seconds)],
    ["Round trip", milliseconds(roundTrip)],
    ["Size", track.width && `${track.width} × ${track.height}`],
    ["Frozen", track.frozen_seconds == null ? null : `${track.frozen_seconds.toFixed(1)} s`],
    ["SSRC", track.ssrc == null ? null : `0x${track.ssrc.toString(16).padStart(8, "0")}`],
  ]));
}

function windowView(record, title) {
  return [
    verdict(record, title),
    features(record),
    html("div", { class: "tracks" },
      trackFacts("Video", record.video, record.rtt_seconds),
      trackFacts("Audio", record.audio, record.video ? null : record.rtt_seconds)),
  ];
}

function identityView(record, whenHidden) {
  const known = Object.entries(IDENTITY_FIELDS).filter(([field]) => record.identity?.[field]);
  const rows = known.map(([field, name]) => [name, wireText(record.identity[field])]);
  if (!record.identity) return note(whenHidden);
  return rows.length ? facts(rows) : note("The stream is known only by its SSRCs.");
}
