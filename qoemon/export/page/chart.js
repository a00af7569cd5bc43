// A history is columns of one length: time, mos, frame_mos, and perhaps the two loss ratios.

const scale = ([low, high], [from, to]) => (value) =>
  from + ((value - low) / (high - low || 1)) * (to - from);

/** A line that breaks where a value is unknown or windows are missing. A lone value is a dot. */
function line(history, column, x, y) {
  const step = history.step ?? WINDOW_SECONDS;
  const values = history[column];
  const parts = history.time.map((time, i) => {
    if (values[i] == null) return "";
    const point = `${x(time).toFixed(1)} ${y(values[i]).toFixed(1)}`;
    const continues = values[i - 1] != null && time - history.time[i - 1] <= step;
    return continues ? `L${point}` : `M${point}h0`;
  });
  return svg("path", { class: `line ${column}`, d: parts.join("") });
}

const band = (name, left, right, top, bottom) =>
  svg("rect", { class: name, x: left, width: right - left, y: top, height: bottom - top });

/** Always from 1 to 5, so that rows can be compared at a glance. */
function sparkline(history, span) {
  const [width, height] = [150, 32];
  const x = scale(span, [2, width - 2]);
  const y = scale([1, 5], [height - 2, 2]);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": true },
    band("poor-band", 0, width, y(POOR_BELOW), height),
    line(history, "frame_mos", x, y),
    line(history, "mos", x, y),
  );
}

/** Scores above and loss below. `choose` gets the index of the window that is pointed at. */
function historyChart(history, width, chosen, choose) {
  const [left, right, height] = [34, width - 4, 212];
  const span = [history.time[0], history.time.at(-1)];
  const losses = [...history.video_loss_ratio, ...history.audio_loss_ratio];
  const mostLoss = Math.ceil(100 * losses.reduce((a, b) => Math.max(a, b ?? 0), 0.01)) / 100;
  const x = scale(span, [left + 4, right - 4]);
  const y = scale([1, 5], [126, 8]);
  const lossY = scale([0, mostLoss], [190, 148]);

  const label = (text, at, level, anchor) =>
    svg("text", { x: at, y: level, "text-anchor": anchor }, text);
  const gridLine = (text, level) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: level, y2: level }),
    label(text, left - 6, level + 4, "end"),
  ];
  const cursor = svg("line", { class: "cursor", y1: 8, y2: 190 });
  const moveCursor = (index) => {
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(history.time[index]));
  };
  moveCursor(chosen);

  function point(event) {
    const at = event.clientX - event.currentTarget.getBoundingClientRect().left;
    const distance = (i) => Math.abs(x(history.time[i]) - at);
    const nearest = history.time.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
    moveCursor(nearest);
    choose(nearest);
  }

  return svg(
    "svg",
    { width, height, pointermove: point, pointerdown: point },
    band("poor-band", left, right, y(POOR_BELOW), y(1)),
    [1, 2, 3, 4, 5].map((mos) => gridLine(String(mos), y(mos))),
    [0, mostLoss].map((loss) => gridLine(percent(loss), lossY(loss))),
    label(clock(span[0]), left, height - 5, "start"),
    label(clock(span[1]), right, height - 5, "end"),
    cursor,
    ["audio_loss_ratio", "video_loss_ratio"].map((column) => line(history, column, x, lossY)),
    ["frame_mos", "mos"].map((column) => line(history, column, x, y)),
  );
}

/** The legend, with the values of one window. */
function chartLegend(history, index) {
  const series = [
    ["mos", "MOS", scoreText],
    ["frame_mos", "picture", scoreText],
    ["video_loss_ratio", "video loss", percent],
    ["audio_loss_ratio", "audio loss", percent],
  ];
  return [
    html("b", {}, clock(history.time[index])),
    series.map(([column, name, format]) =>
      html("span", { class: `key ${column}` },
        `${name} `, html("b", {}, format(history[column][index]) ?? "–"))),
  ];
}
