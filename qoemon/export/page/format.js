// Figures as text. What is unknown stays null, and is never shown as 0.

const WINDOW_SECONDS = 5;
const POOR_BELOW = 2.5;
const GOOD_FROM = 3.5;

const ifKnown = (format) => (value) => (value == null ? null : format(value));
const whole = (number) => Math.round(number).toLocaleString("en");

const percent = ifKnown((ratio) =>
  ratio > 0 && ratio < 0.001 ? "<0.1%" : `${+(100 * ratio).toFixed(1)}%`);
const bitrate = ifKnown((bits) =>
  bits < 1e6 ? `${whole(bits / 1e3)} kb/s` : `${(bits / 1e6).toFixed(1)} Mb/s`);
const milliseconds = ifKnown((s) => `${s < 0.01 ? (1e3 * s).toFixed(1) : whole(1e3 * s)} ms`);
const frameRate = ifKnown((rate) => `${+rate.toFixed(1)} fps`);

/** Rounded down, so that the digits never claim a better grade than the colour does. */
const scoreText = ifKnown((mos) => (Math.floor(mos * 10 + 1e-9) / 10).toFixed(1));

const clock = (time) => new Date(1e3 * time).toLocaleTimeString("en-GB");
const dateAndClock = (time) =>
  new Date(1e3 * time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });

function duration(seconds) {
  if (seconds < 120) return `${whole(seconds)} s`;
  return seconds < 7200 ? `${whole(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function featureText(name, value) {
  if (name.endsWith("_ratio")) return percent(value);
  if (name.endsWith("_bytes")) return `${whole(value)} bytes`;
  return name.endsWith("_bitrate") ? bitrate(value) : frameRate(value);
}

const lossRatio = (track) =>
  track?.packets_expected && track.packets_lost != null
    ? track.packets_lost / track.packets_expected
    : null;

const joined = (...parts) => parts.filter(Boolean).join(" · ");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function gradeOf(mos) {
  if (mos == null) return "unscored";
  if (mos < POOR_BELOW) return "poor";
  return mos < GOOD_FROM ? "fair" : "good";
}

const scoreBadge = (mos, title) =>
  html("span", { class: `badge ${gradeOf(mos)}`, title }, scoreText(mos) ?? "–");

function marksOf(record) {
  const has = {
    estimated: record.estimated && record.mos != null,
    "audio alone": record.model === "emodel",
    extrapolated: record.outside_training?.length,
  };
  return Object.keys(MARKS).filter((name) => has[name]);
}

const markTag = (name) => html("span", { class: "mark", title: MARKS[name] }, name);

/** The causes that cost at least this much, dearest first. */
const costsOf = (record, least) =>
  Object.entries(record.costs ?? {})
    .filter(([, cost]) => cost >= least)
    .sort((a, b) => b[1] - a[1]);
