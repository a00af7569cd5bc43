// Figures as text. What is unknown stays null, and is never shown as 0.

const WINDOW_SECONDS = 5;
const POOR_BELOW = 2.5;
const GOOD_FROM = 3.5;
const DULL_PICTURE_BELOW = 3;
const USUAL_LINES = 360;
const DAMAGED_PICTURE_FROM = 1;

const ifKnown = (format) => (value) => (value == null ? null : format(value));
const whole = (number) => Math.round(number).toLocaleString("en");

const percent = ifKnown((ratio) =>
  ratio > 0 && ratio < 0.001 ? "<0.1%" : `${+(100 * ratio).toFixed(1)}%`);
const bitrate = ifKnown((bits) =>
  bits < 1e6 ? `${whole(bits / 1e3)} kb/s` : `${(bits / 1e6).toFixed(1)} Mb/s`);
const milliseconds = ifKnown((s) => `${Math.abs(s) < 0.01 ? (1e3 * s).toFixed(1) : whole(1e3 * s)} ms`);
const seconds = ifKnown((s) => `${+s.toFixed(1)} s`);
const frameRate = ifKnown((rate) => `${+rate.toFixed(1)} fps`);
const ssrcText = ifKnown((ssrc) => `0x${ssrc.toString(16).padStart(8, "0")}`);

/** Rounded down, so that the digits never claim a better grade than the colour does. */
const scoreText = ifKnown((mos) => (Math.floor(mos * 10 + 1e-9) / 10).toFixed(1));

const dateFormat = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (time) => format.format(1e3 * time);
};
const clock = dateFormat({ timeStyle: "medium" });
const minuteClock = dateFormat({ timeStyle: "short" });
const date = dateFormat({ dateStyle: "medium" });
const dateAndClock = dateFormat({ dateStyle: "medium", timeStyle: "long" });
const period = (start, end) => `${clock(start)}–${clock(end)}`;

function duration(total) {
  const [h, min, s] = [total / 3600, (total / 60) % 60, total % 60].map(Math.floor);
  if (h) return min ? `${h} h ${min} min` : `${h} h`;
  if (min) return s && min < 10 ? `${min} min ${s} s` : `${min} min`;
  return `${s} s`;
}

function featureText(name, value) {
  if (value == null) return null;
  if (name.endsWith("_ratio")) return percent(value);
  if (name.endsWith("_bytes")) return `${whole(value)} bytes`;
  if (name.endsWith("_seconds")) return milliseconds(value);
  if (name.endsWith("_bitrate")) return bitrate(value);
  return name.endsWith("frame_rate") ? frameRate(value) : String(+value.toFixed(2));
}

const joined = (...parts) => present(parts).flatMap((part, place) => (place ? [" · ", part] : [part]));
const plural = (count, noun, many = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : many}`;
const minor = (...children) => html("span", { class: "minor" }, children);

function gradeOf(mos) {
  if (mos == null) return "unscored";
  if (mos < POOR_BELOW) return "poor";
  return mos < GOOD_FROM ? "fair" : "good";
}

const scoreBadge = (mos, title) =>
  html("span", { class: `badge ${gradeOf(mos)}`, title }, scoreText(mos) ?? "–");

/** Of a call, a person or a stream: how long it was poor, or else its worst grade. */
function timeBadge({ poor_seconds: poor, lowest_mos: lowest }) {
  const grade = poor ? "poor" : gradeOf(lowest);
  return html("span", { class: `badge time ${grade}` },
    poor ? `${duration(poor)} poor` : GRADE_NAMES[grade]);
}

const blameTag = (blame) => blame && html("span", { class: `blame ${blame}` }, BLAMES[blame]);

function pictureCause({ frame_mos: looks, picture_loss: lost, video }) {
  if (looks == null || looks >= GOOD_FROM) return null;
  if (lost >= DAMAGED_PICTURE_FROM) return "damaged picture";
  if (looks >= DULL_PICTURE_BELOW) return null;
  if (lost == null) return "damaged picture";
  return Math.min(video?.width ?? Infinity, video?.height ?? Infinity) < USUAL_LINES ? "small picture" : "camera";
}

/** The lower score of a window. A picture that its camera or chosen size made poor is no fault of the call. */
function delivered({ mos, frame_mos: looks, picture_loss: lost }) {
  const scores = present([mos, (lost ?? Infinity) >= DAMAGED_PICTURE_FROM && looks]);
  return scores.length ? Math.min(...scores) : null;
}

function marksOf(record) {
  const has = {
    estimated: record.estimated && record.mos != null,
    "audio alone": record.model === "emodel",
    extrapolated: record.outside_training?.length,
  };
  return Object.keys(MARKS).filter((name) => has[name]);
}

const markTag = (name) => html("span", { class: "mark", title: MARKS[name] }, name);
