// One timeline for a call: what each person sent and received, with its incidents marked.

const SIDES = ["sending", "receiving"];
const SIDE_VERBS = { sending: "sends", receiving: "gets" };
const ROLES = { sending: "sender", receiving: "receiver" };
const MOST_LANES = 50;
const MOST_COMPARED = 200; // streams, which come worst first
// Heights in CSS pixels. style.css sets the names beside them to match.
const AXIS_HEIGHT = 24;
const INCIDENTS_HEIGHT = 44;
const PERSON_HEIGHT = 48;
const PILL_HEIGHT = 20;
const STRIP_HEIGHT = 18;
/** The worse the grade the thicker its bar, so that it can be told without colour. */
const BAR_HEIGHTS = { unscored: 2, good: 7, fair: 12, poor: 16 };

const nameIn = (call, id) => call.participants.find((person) => person.id === id)?.name;

function faultText(call, { blame, culprit_id: culprit }) {
  const name = spelled(nameIn(call, culprit) ?? BLAMES[blame] ?? "");
  return { sender: `${name} sending`, receiver: `${name} receiving`, gateway: "Gateway" }[blame] ?? "Unknown";
}

const covers = ({ start, end }, time) => start <= time && time < end;

/** How far down each incident's mark lies: in the middle, or in two rows if some overlap. */
function levelsOf(incidents) {
  const ends = [-Infinity, -Infinity];
  const lower = incidents.map(({ start, end }) => {
    const row = Number(start < ends[0] && ends[1] < ends[0]);
    ends[row] = Math.max(ends[row], end);
    return row;
  });
  const top = (INCIDENTS_HEIGHT - PILL_HEIGHT * (lower.includes(1) ? 2 : 1)) / 2;
  return incidents.map((incident, index) => [incident, top + PILL_HEIGHT * lower[index]]);
}

class Timeline {
  #call;
  #levels = [];
  #strips = []; // {person, side, scores}, from the top
  #cursor = null; // {strip, step} under the mouse or the keys. What was picked is in the address.
  #chart;
  #source;

  constructor(source) {
    this.#source = source;
    this.#chart = new Chart(byId("lanes"), {
      padding: [0, 20, 0, 4],
      series: [{}, { show: false }],
      scales: { y: { range: [0, 1] } },
      axes: [timeAxis({ side: 0, size: AXIS_HEIGHT }), { show: false }],
      hooks: { draw: [painting(() => this.#paint())], setCursor: [(plot) => this.#hover(plot)] },
    }, {
      picked: (time, down) => {
        const level = down * (this.#chart.plot.height - AXIS_HEIGHT);
        if (level < INCIDENTS_HEIGHT) this.#openIncident(time, level);
        else this.#open(this.#cellAt(time, level));
      },
      centre: () => (this.#cursor ? this.#timeOf(this.#cursor.step + 0.5) : this.#picked()?.start),
      keys: byId("timeline"),
    });
    byId("timeline").addEventListener("keydown", (event) => this.#press(event));
    for (const name of ["mouseleave", "blur"]) byId("timeline").addEventListener(name, () => this.#move(null));
    addEventListener("adjusted", () => this.#call && this.#describe());
    draw(byId("timeline-key"), Object.entries(GRADE_NAMES).map(([grade, name]) =>
      key(grade, grade === "unscored" ? "no score: muted, or too little to judge" : name)),
    key("fault", "at fault"), key("picked", "picked"), html("span", {}, "blank: no stream"));
  }

  show(call, place) {
    if (call.call !== this.#call?.call) this.#cursor = null;
    [this.#call, this.#levels] = [call, levelsOf(call.incidents)];
    const { start, step } = call.timeline;
    // Where nobody is known by name or address, the call as a whole has the one lane.
    const anyone = { id: null, name: "All streams", start, end: call.end };
    const lanes = { null: { sending: call.timeline.call, receiving: call.timeline.call }, ...call.timeline.lanes };
    const opened = call.streams.find((each) => each.stream === place.stream);
    const people = call.participants.length ? peopleShown(call, [place.person, opened?.sender, opened?.receiver], MOST_LANES) : [anyone];
    const has = (role) => new Set(call.streams.map((each) => each[role]));
    const active = { sending: has("sender"), receiving: has("receiver") };
    this.#strips = people.flatMap((person) => SIDES.map((side) =>
      ({ person, side, scores: active[side].has(person.id) ? lanes[person.id]?.[side] ?? [] : [] })));
    draw(byId("lane-names"), html("div", { class: "minor" }, "Incidents"), people.map((person) =>
      html("div", { class: "lane", "data-key": person.id },
        html("b", { title: spelled(person.name) }, wireText(person.name)),
        SIDES.map((side) => minor(SIDE_VERBS[side])))));
    const span = [start, Math.max(call.end, start + 6 * step)];
    this.#chart.show([span, [0, 0]], span, AXIS_HEIGHT + INCIDENTS_HEIGHT + people.length * PERSON_HEIGHT);
    this.#describe();
  }

  #top(strip) {
    const level = INCIDENTS_HEIGHT + (strip >> 1) * PERSON_HEIGHT + 6 + (strip & 1) * STRIP_HEIGHT;
    return this.#chart.plot.bbox.top + level * uPlot.pxRatio;
  }

  #timeOf(step) {
    return this.#call.timeline.start + step * this.#call.timeline.step;
  }

  /** A moment of a long call must not shrink to nothing. */
  #box(start, end, top, height) {
    const [left, right] = [this.#chart.x(start), this.#chart.x(end)];
    const { min, max } = this.#chart.plot.scales.x;
    const width = end <= min || start >= max ? 0 : Math.max(right - left, 3 * uPlot.pxRatio);
    return [left, top, width, height * uPlot.pxRatio];
  }

  #paint() {
    if (!this.#call) return;
    const { ctx } = this.#chart.plot;
    const runs = this.#strips.map(({ person, scores }) => runsOf(scores.map((score, step) =>
      score != null || covers(person, this.#timeOf(step)) ? gradeOf(score) : null)));
    for (const [grade, height] of Object.entries(BAR_HEIGHTS)) {
      ctx.fillStyle = colour(`${grade}-bar`);
      runs.forEach((ofStrip, strip) => {
        const top = this.#top(strip) + ((STRIP_HEIGHT - height) / 2) * uPlot.pxRatio;
        for (const [, first, after] of ofStrip.filter(([its]) => its === grade)) {
          ctx.fillRect(...this.#box(this.#timeOf(first), this.#timeOf(after), Math.round(top), height));
        }
      });
    }
    for (const [incident, level] of this.#levels) this.#paintIncident(incident, level);
    const outline = (tint, width, strip, start, end) => {
      Object.assign(ctx, { strokeStyle: colour(tint), lineWidth: width * uPlot.pxRatio });
      const box = this.#box(start, end, this.#top(strip), STRIP_HEIGHT);
      if (box[2]) ctx.strokeRect(...box);
    };
    const [cursor, picked] = [this.#cursor, this.#picked()];
    if (cursor) outline("minor", 1, cursor.strip, this.#timeOf(cursor.step), this.#timeOf(cursor.step + 1));
    if (picked) outline("accent", 3, picked.strip, picked.start, picked.end);
  }

  /** The strip of the open stream, and the moment that it shows. */
  #picked() {
    const { stream, at, side } = currentPlace();
    const [opened, span] = [this.#call.streams.find((each) => each.stream === stream), spanOf(at)];
    if (!opened || !span) return null;
    const its = side || (opened.receiver == null ? "sending" : "receiving");
    const strip = this.#strips.findIndex((each) => each.side === its && each.person.id === opened[ROLES[its]]);
    const { start, step } = this.#call.timeline;
    return strip < 0 ? null : { strip, step: Math.floor((span[0] - start) / step), start: span[0], end: span[1] };
  }

  #paintIncident(incident, level) {
    const { ctx, bbox } = this.#chart.plot;
    const { start, end, blame, culprit_id: culprit } = incident;
    const pill = this.#box(start, end, bbox.top + level * uPlot.pxRatio, PILL_HEIGHT);
    const [left, top, width, height] = pill;
    if (!width) return;
    Object.assign(ctx, { fillStyle: colour("text"), strokeStyle: colour("card"), lineWidth: 1.5 * uPlot.pxRatio });
    ctx.beginPath();
    ctx.roundRect(...pill, 4 * uPlot.pxRatio);
    ctx.fill();
    ctx.stroke();
    [faultText(this.#call, incident), spelled(nameIn(this.#call, culprit) ?? "?"), "!"].some((text) =>
      caption(ctx, text, left, left + width, top + height / 2, "card"));
    const side = blame === "sender" ? "sending" : "receiving";
    const strip = this.#strips.findIndex((each) => each.person.id === culprit && each.side === side);
    ctx.strokeStyle = colour("text");
    const room = 1.5 * uPlot.pxRatio; // or the outline would hide a short dip
    if (strip >= 0) ctx.strokeRect(left - room, this.#top(strip), width + 2 * room, STRIP_HEIGHT * uPlot.pxRatio);
  }

  #hover({ cursor }) {
    if (this.#call && cursor.left >= 0 && byId("lanes").matches(":hover")) {
      const time = this.#chart.plot.posToVal(cursor.left, "x");
      this.#move(cursor.top < INCIDENTS_HEIGHT ? null : this.#cellAt(time, cursor.top));
    }
  }

  #cellAt(time, level) {
    const { start, step } = this.#call.timeline;
    return this.#cell(Math.floor((2 * (level - INCIDENTS_HEIGHT)) / PERSON_HEIGHT), Math.floor((time - start) / step));
  }

  /** The nearest that there is. */
  #cell(strip, step) {
    const within = (value, count) => Math.max(0, Math.min(count - 1, value));
    return { strip: within(strip, this.#strips.length), step: within(step, this.#call.timeline.call.length) };
  }

  #move(cell) {
    if (cell?.strip === this.#cursor?.strip && cell?.step === this.#cursor?.step) return;
    this.#cursor = cell;
    this.#describe();
    this.#chart.redraw();
  }

  #press(event) {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (event.key === "Enter" && this.#cursor) this.#open(this.#cursor);
    if (!move) return;
    event.preventDefault();
    const { strip, step } = this.#cursor ?? this.#picked() ?? { strip: -move[0], step: -move[1] };
    this.#move(this.#cell(strip + move[0], step + move[1] * (event.shiftKey ? 12 : 1)));
    this.#chart.reveal(this.#timeOf(this.#cursor.step), this.#timeOf(this.#cursor.step + 1));
  }

  #describe() {
    const picked = this.#picked();
    const text = ({ strip: place, step }, steps = 1) => {
      const { person, side, scores } = this.#strips[place];
      const [known, time] = [present(scores.slice(step, step + steps)), this.#timeOf(step)];
      const absent = scores.length && covers(person, time) ? "no score" : "no stream";
      const [score, count] = [Math.min(...known), this.#streamsOf(this.#strips[place], time, this.#timeOf(step + steps)).length];
      return [html("b", {}, wireText(person.name), ` ${SIDE_VERBS[side]}`),
        known.length ? `${scoreText(score)}, ${gradeOf(score)}${count > 1 ? ` (the lowest of ${count} streams)` : ""}` : absent];
    };
    const { start, step } = this.#call.timeline;
    draw(byId("picked"), picked
      ? joined(`Picked: ${period(picked.start, picked.end)}`, text(picked, Math.ceil((picked.end - start) / step) - picked.step))
      : minor("Pick a moment to see its causes."));
    const cursor = this.#strips[this.#cursor?.strip] && this.#cursor;
    draw(byId("pointed"), cursor && joined(clock(this.#timeOf(cursor.step)), text(cursor)));
  }

  /** Those behind a strip in that time. A downlink is part of its viewer's strip alone. */
  #streamsOf({ person, side }, start, end) {
    const its = this.#call.streams.filter((each) => each[ROLES[side]] === person.id && each.start < end && start < each.end);
    const own = its.filter((each) => side === "receiving" || each.direction !== "downlink");
    return own.length ? own : its;
  }

  /** Opens the stream whose score the cell shows. */
  async #open({ strip, step }) {
    const [call, { side }] = [this.#call, this.#strips[strip]];
    const [start, end] = [this.#timeOf(step), this.#timeOf(step + 1)];
    const streams = this.#streamsOf(this.#strips[strip], start, end).slice(0, MOST_COMPARED).map((each) => each.stream);
    if (!streams.length) return;
    const windows = streams.length > 1 ? await this.#source.windowsWithin(call, streams, start, end).catch(() => ({})) : {};
    const lowest = (stream) => Math.min(6, ...present((windows[stream] ?? []).map(delivered)));
    const stream = streams.reduce((worst, each) => (lowest(each) < lowest(worst) ? each : worst));
    if (currentPlace().call === call.call) location.hash = linkTo({ stream, at: `${start}-${end}`, side });
  }

  #openIncident(time, level) {
    const then = this.#levels.filter(([each]) => covers(each, time));
    const [incident] = then.findLast(([, top]) => top <= level) ?? then[0] ?? [];
    if (incident) location.hash = linkToIncident(this.#call, incident);
  }
}
