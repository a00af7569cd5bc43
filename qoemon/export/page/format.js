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

/** As `duration` in history/sentences.py, so that the verdict and the page agree. */
function duration(total) {
  const all = Math.round(total);
  const [h, min, s] = [all / 3600, (all / 60) % 60, all % 60].map(Math.floor);
  return present([h > 0 && `${h} h`, min > 0 && `${min} min`, !h && s > 0 && `${s} s`]).join(" ") || "0 s";
}

const times = (factor) => `${+factor.toFixed(1)}×`;
const yesOrNo = (mark) => (mark >= 0.5 ? "yes" : "no");

/** A model of the user's own may have inputs that FEATURES lacks, so the name gives the unit. */
function featureText(name, value) {
  if (value == null) return null;
  if (/_ratio$|^(frame_shortfall|coarseness|strain)$/.test(name)) return percent(value);
  if (/^(enlargement|bitrate_shortfall|bitrate_drop)$/.test(name)) return times(value);
  if (/^(repairs|screen|limited)$|_known$/.test(name)) return yesOrNo(value);
  if (name === "codec_generation") return CODEC_GENERATIONS[Math.round(value)];
  if (name.endsWith("_bytes")) return `${whole(value)} bytes`;
  if (name.endsWith("_seconds")) return milliseconds(value);
  if (/_bitrate$|^bitrate_as/.test(name)) return bitrate(value);
  return name.endsWith("frame_rate") ? frameRate(value) : String(+value.toFixed(2));
}

/** For a search in the browser: with no case, accents or curly apostrophes. */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("ı", "i").replace(/[‘’ʼ]/g, "'");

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

/** Of a call, a person or a stream. A damaged picture can make it poor, whatever its MOS. */
const worstGrade = ({ poor_seconds: poor, lowest_mos: lowest }) => (poor ? "poor" : gradeOf(lowest));

const wordBadge = (grade, word = GRADE_NAMES[grade]) => html("span", { class: `badge word ${grade}` }, word);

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
