// The chosen stream: its windows over time, and one of them in full.

const CHART_HEIGHT = 190;
const NOTHING_HEARD = "nothing seen";

/** Stretches with no MOS, each with its reason. */
function gapsOf(windows) {
  const gaps = [];
  const add = (start, end, reason) => {
    if (gaps.at(-1)?.end === start && gaps.at(-1).reason === reason) gaps.at(-1).end = end;
    else gaps.push({ start, end, reason });
  };
  windows.forEach(({ time, mos, reason }, index) => {
    const start = time - WINDOW_SECONDS;
    if (index && windows[index - 1].time < start) add(windows[index - 1].time, start, NOTHING_HEARD);
    if (mos == null) add(start, time, reason);
  });
  return gaps;
}

/** Each score holds for its whole window, and a missing window breaks the line. */
function seriesOf(windows) {
  const points = windows.flatMap((record, index) => {
    const joinsNext = windows[index + 1]?.time === record.time + WINDOW_SECONDS && windows[index + 1].mos != null;
    const at = (time) => [time, record.mos, record.frame_mos];
    return [at(record.time - WINDOW_SECONDS + 0.01), at(record.time - 0.01), ...(joinsNext ? [] : [[record.time, null, null]])];
  });
  return [0, 1, 2].map((column) => points.map((point) => point[column] ?? null));
}

class StreamView {
  #windows = [];
  #gaps = [];
  #chosen = null;
  #identity;
  #chart;

  constructor() {
    const line = (name, width) => ({ stroke: () => colour(name), width, points: { show: false } });
    this.#chart = new Chart(byId("stream-chart"), {
      padding: [8, 18, 0, 0],
      series: [{}, line("accent", 2), line("picture", 1.5)],
      scales: { y: { range: [0.9, 5] } },
      axes: [timeAxis(), axis({ size: 24, splits: [1, 2, 3, 4, 5] })],
      hooks: { drawAxes: [painting(() => this.#paintBehind())] },
    }, {
      picked: (time) => this.#choose(this.#nearest(time + WINDOW_SECONDS / 2)),
      centre: () => this.#chosen?.time - WINDOW_SECONDS / 2,
    });
    byId("stream-chart").addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#choose(this.#windows[this.#windows.indexOf(this.#chosen) + step]);
    });
  }

  show(place, call, windows) {
    const stream = call?.streams.find((each) => each.stream === place.stream);
    [this.#windows, this.#gaps] = [windows ?? [], gapsOf(windows ?? [])];
    this.#identity = stream?.identity;
    draw(byId("stream-head"),
      html("div", {}, html("h2", { tabindex: -1 }, stream ? pathOf(namesOf(call), stream) : "Stream"),
        note(html("code", {}, wireText(place.stream)), stream && ` ${period(stream.start, stream.end)}`)),
      html("a", { class: "button", href: linkToCall() }, "Close"));
    byId("stream-chart").hidden = byId("stream-key").hidden = !this.#windows.length;
    if (!this.#windows.length) {
      this.#chart.hide();
      return draw(byId("window"), note("No windows of this stream are kept here."));
    }
    this.#chosen = this.#wanted(place.at, call.live && stream?.end >= call.end - WINDOW_SECONDS);
    const span = [windows[0].time - WINDOW_SECONDS, Math.max(windows.at(-1).time, windows[0].time + 25)];
    this.#chart.show(seriesOf(windows), span, CHART_HEIGHT);
    this.#describe();
  }

  /** The worst window of the period asked for. Else the latest if it goes on, or its worst. */
  #wanted(at, goesOn) {
    if (!at && goesOn) return this.#windows.at(-1);
    const [start, end] = spanOf(at) ?? [-Infinity, Infinity];
    const within = this.#windows.filter(({ time }) => time > start && time - WINDOW_SECONDS < end);
    if (!within.length) return this.#nearest(start);
    return within.reduce((worst, each) => ((delivered(each) ?? 6) < (delivered(worst) ?? 6) ? each : worst));
  }

  #nearest(time) {
    const distance = (record) => Math.abs(record.time - time);
    return this.#windows.reduce((best, each) => (distance(each) < distance(best) ? each : best), this.#windows[0]);
  }

  #choose(record) {
    if (!record) return;
    this.#chosen = record;
    adjustPlace({ at: record.time - WINDOW_SECONDS });
    this.#chart.reveal(record.time - WINDOW_SECONDS, record.time);
    this.#chart.redraw();
    this.#describe();
  }

  #describe() {
    const reasons = Map.groupBy(this.#gaps, (gap) => gap.reason);
    draw(byId("stream-key"), key("mos", "MOS"),
      this.#windows.some((each) => each.frame_mos != null) && key("picture", "picture"), key("band", "poor"),
      [...reasons].map(([reason, gaps]) =>
        key("gap", `${duration(gaps.reduce((sum, gap) => sum + gap.end - gap.start, 0))} with no score: ${reason}`)));
    draw(byId("window"), windowView(this.#chosen, this.#identity));
  }

  #paintBehind() {
    if (!this.#chosen) return;
    const { plot } = this.#chart;
    const { ctx, bbox: { left, top, width, height } } = plot;
    const poor = plot.valToPos(POOR_BELOW, "y", true);
    ctx.fillStyle = colour("poor-band");
    ctx.fillRect(left, poor, width, top + height - poor);
    const shade = (start, end, tint) => {
      const [from, to] = [this.#chart.x(start), this.#chart.x(end)];
      ctx.fillStyle = colour(tint);
      ctx.fillRect(from, top, Math.max(to - from, 2), height);
      return [from, to];
    };
    for (const { start, end, reason } of this.#gaps) {
      caption(ctx, reason, ...shade(start, end, "gap"), top + 0.38 * height, "minor");
    }
    shade(this.#chosen.time - WINDOW_SECONDS, this.#chosen.time, "chosen-band");
  }
}
