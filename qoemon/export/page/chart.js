// What the two charts share: a uPlot over time that follows its box, the theme and the pointer.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const canvasFont = (weight = 400) => `${weight} ${11 * uPlot.pxRatio}px system-ui, sans-serif`;

const axis = (options) => ({
  stroke: () => colour("minor"),
  font: "11px system-ui, sans-serif",
  grid: { stroke: () => colour("rule"), width: 1 },
  ticks: { show: false },
  ...options,
});

const timeAxis = (options) => axis({
  size: 24,
  space: 72,
  incrs: [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400, 604800],
  // A label at the very edge would be cut off.
  values: (plot, times, _, __, step) => times.map((time) => {
    const left = plot.valToPos(time, "x", true) / uPlot.pxRatio;
    return left < 24 || left > plot.width - 24 ? null : (step < 60 ? clock : minuteClock)(time);
  }),
  ...options,
});

const DOUBLE_CLICK_MILLISECONDS = 350;
const NARROWEST_ZOOM_SECONDS = 4 * WINDOW_SECONDS;

/** The zoom is in the address, and both charts follow it. */
class Chart {
  plot;
  #box;
  #span;
  #controls = html("div", { class: "zoom" });
  #centre;
  #clickTimer;
  #fingers = new Map(); // by pointer: where it is now, and the time that it came down on

  /** `picked` gets a time and a height from 0 to 1. `centre` gives the time to zoom in on, if any. */
  constructor(box, options, { picked, centre, keys = box }) {
    [this.#box, this.#centre] = [box, centre];
    this.plot = new uPlot({
      width: 0,
      height: 0,
      legend: { show: false },
      ...options,
      cursor: { y: false, points: { show: false }, drag: { dist: 8, setScale: false }, bind: { dblclick: () => null } },
      hooks: { ...options.hooks, setSelect: [() => this.#zoomToSelection()] },
    }, options.series.map(() => []), box);
    keys.after(this.#controls);
    this.#followPointer(picked);
    this.#controls.addEventListener("click", ({ target }) => this.#act(target.dataset.key));
    keys.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey) this.#act({ "+": "in", "=": "in", "-": "out", 0: "all" }[event.key]);
    });
    addEventListener("adjusted", () => this.#span && this.#rescale());
    new ResizeObserver(() => this.#span && this.#fit(this.plot.height)).observe(box);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  show(data, span, height) {
    this.#span = span;
    this.#controls.hidden = false;
    this.plot.batch(() => {
      this.#fit(height);
      this.plot.setData(data, false);
      this.#rescale();
    });
  }

  hide() {
    this.#span = null;
    this.#controls.hidden = true;
  }

  redraw() {
    if (this.#span) this.plot.redraw(false);
  }

  /** Pans as little as will show this stretch. */
  reveal(start, end) {
    const [min, max] = this.#shown();
    const shift = Math.min(start - min, 0) || Math.max(end - max, 0);
    if (shift) this.#zoomTo(min + shift, max + shift);
  }

  /** In the canvas's own pixels, and kept within the plot. */
  x(time) {
    const { left, width } = this.plot.bbox;
    return Math.round(Math.min(left + width, Math.max(left, this.plot.valToPos(time, "x", true))));
  }

  #fit(height) {
    const width = this.#box.clientWidth;
    if (width && (width !== this.plot.width || height !== this.plot.height)) {
      this.plot.setSize({ width, height });
    }
  }

  /** The zoom, unless it misses all that this chart has. */
  #shown() {
    const zoom = spanOf(currentPlace().zoom);
    return zoom && zoom[0] < this.#span[1] && this.#span[0] < zoom[1] ? zoom : this.#span;
  }

  #rescale() {
    const shown = this.#shown();
    const zoomed = shown !== this.#span;
    const button = (name, text, label, usable = zoomed) =>
      html("button", { "data-key": name, "aria-label": label, title: label, "aria-disabled": !usable }, text);
    this.plot.setScale("x", { min: shown[0], max: shown[1] });
    draw(this.#controls,
      html("span", { class: zoomed ? "zoomed" : "minor", role: "status" }, zoomed ? `Zoomed to ${period(...shown)}` : ""),
      button("earlier", "‹", "Earlier"), button("later", "›", "Later"), button("out", "−", "Zoom out (-)"),
      button("in", "+", "Zoom in (+)", shown[1] - shown[0] > NARROWEST_ZOOM_SECONDS), button("all", "All", "Show all (0)"));
  }

  #act(name) {
    if (!name || !this.#span) return;
    const [min, max] = this.#shown();
    const [width, wanted] = [max - min, this.#centre()];
    const middle = name === "in" && min <= wanted && wanted <= max ? wanted : min + width / 2;
    const [shift, factor] = { in: [0, 0.5], out: [0, 2], all: [0, Infinity], earlier: [-0.5, 1], later: [0.5, 1] }[name];
    this.#zoomTo(middle + (shift - factor / 2) * width, middle + (shift + factor / 2) * width);
  }

  #zoomTo(start, end) {
    const [first, last] = this.#span;
    const width = Math.round(Math.max(end - start, NARROWEST_ZOOM_SECONDS));
    if (width >= last - first) return adjustPlace({ zoom: "" });
    const from = Math.round(Math.max(first, Math.min(last - width, (start + end - width) / 2)));
    adjustPlace({ zoom: `${from}-${from + width}` });
  }

  #zoomToSelection() {
    const { left, width } = this.plot.select;
    if (!width) return;
    const ends = [left, left + width].map((at) => this.plot.posToVal(at, "x"));
    this.plot.setSelect({ left: 0, width: 0 }, false);
    this.#zoomTo(...ends);
  }

  #followPointer(picked) {
    const { over } = this.plot;
    const across = ({ clientX }) => clientX - over.getBoundingClientRect().left;
    let byFinger = false;
    over.addEventListener("click", (event) => {
      const { top, height } = over.getBoundingClientRect();
      const spot = [this.plot.posToVal(across(event), "x"), (event.clientY - top) / height];
      // A pick opens a stream and moves the chart, so it waits to see whether a second click comes.
      clearTimeout(this.#clickTimer);
      if (byFinger) picked(...spot);
      else if (event.detail < 2) this.#clickTimer = setTimeout(picked, DOUBLE_CLICK_MILLISECONDS, ...spot);
    });
    over.addEventListener("dblclick", () => byFinger || this.#act("all"));
    over.addEventListener("pointerdown", (event) => {
      byFinger = event.pointerType === "touch";
      const at = across(event);
      if (byFinger) this.#fingers.set(event.pointerId, { at, time: this.plot.posToVal(at, "x") });
    });
    over.addEventListener("pointermove", (event) => {
      if (!this.#fingers.has(event.pointerId)) return;
      this.#fingers.get(event.pointerId).at = across(event);
      this.#followFingers(over.clientWidth);
    });
    for (const name of ["pointerup", "pointercancel"]) over.addEventListener(name, () => this.#fingers.clear());
  }

  /** Each finger keeps its time under it, so one pans and two pinch. */
  #followFingers(pixels) {
    const [one, other] = this.#fingers.values();
    const [min, max] = this.#shown();
    const secondsAPixel = other ? (other.time - one.time) / (other.at - one.at) : (max - min) / pixels;
    const start = one.time - one.at * secondsAPixel;
    if (secondsAPixel > 0 && isFinite(start) && Math.abs(start - min) >= 1) this.#zoomTo(start, start + pixels * secondsAPixel);
  }
}

/** A hook that paints. uPlot remembers the styles that it set, so they must be left as found. */
const painting = (paint) => ({ ctx }) => {
  ctx.save();
  paint();
  ctx.restore();
};

/** Writes the text in the middle of a span of the canvas, if it fits. */
function caption(context, text, left, right, level, tint) {
  context.font = canvasFont(500);
  if (context.measureText(text).width + 6 > right - left) return false;
  Object.assign(context, { fillStyle: colour(tint), textAlign: "center", textBaseline: "middle" });
  context.fillText(text, (left + right) / 2, level);
  return true;
}

/** Stretches of equal values, as [value, first index, index after the last]. */
function runsOf(values) {
  const runs = [];
  values.forEach((value, index) => {
    if (index && value === values[index - 1]) runs.at(-1)[2] = index + 1;
    else runs.push([value, index, index + 1]);
  });
  return runs;
}

const key = (name, ...text) => html("span", { class: `key key-${name}` }, text);
