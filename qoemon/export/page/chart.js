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

class Chart {
  plot;
  #box;
  #span;
  #zoom = null;

  /** `picked` gets a time and a height from 0 to 1, on a click or a tap. */
  constructor(box, options, picked) {
    this.#box = box;
    this.plot = new uPlot({
      width: 0,
      height: 0,
      legend: { show: false },
      ...options,
      cursor: { y: false, points: { show: false }, drag: { dist: 8, setScale: false }, bind: { dblclick: () => null } },
      hooks: { ...options.hooks, setSelect: [() => this.#zoomIn()] },
    }, options.series.map(() => []), box);
    const { over } = this.plot;
    over.addEventListener("click", (event) => {
      const { left, top, height } = over.getBoundingClientRect();
      picked(this.plot.posToVal(event.clientX - left, "x"), (event.clientY - top) / height);
    });
    over.addEventListener("dblclick", () => this.zoomOut());
    new ResizeObserver(() => this.#span && this.#fit(this.plot.height)).observe(box);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  show(data, span, height) {
    this.#span = span;
    this.plot.batch(() => {
      this.#fit(height);
      this.plot.setData(data, false);
      this.#rescale();
    });
  }

  redraw() {
    if (this.#span) this.plot.redraw(false);
  }

  zoomOut() {
    this.#zoom = null;
    if (this.#span) this.#rescale();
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

  #rescale() {
    const [min, max] = this.#zoom ?? this.#span;
    this.plot.setScale("x", { min, max });
  }

  #zoomIn() {
    const { left, width } = this.plot.select;
    if (!width) return;
    this.#zoom = [left, left + width].map((at) => this.plot.posToVal(at, "x"));
    this.plot.setSelect({ left: 0, width: 0 }, false);
    this.#rescale();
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
