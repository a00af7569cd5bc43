// The data inside a report as the view's source.

const report = JSON.parse(byId("data").textContent);

const searchable = new Map(report.streams.map((record) => {
  const words = [
    record.stream, record.source, record.direction, record.reason, record.model,
    record.picture_status, record.video?.codec, record.audio?.codec,
    ...Object.values(record.identity ?? {}),
  ];
  return [record, words.join(" ").toLowerCase()];
}));

function inflate(block) {
  const bytes = Uint8Array.from(atob(block), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const historyOf = (windows) => ({
  time: windows.map((window) => window.time),
  mos: windows.map((window) => window.mos),
  frame_mos: windows.map((window) => window.frame_mos),
  video_loss_ratio: windows.map((window) => lossRatio(window.video)),
  audio_loss_ratio: windows.map((window) => lossRatio(window.audio)),
});

document.title = "qoemon report";
fill(byId("mos-heading"), "Mean MOS");
fill(byId("trend-heading"), "Whole stream");

new View({
  async list(query, grade, limit) {
    const words = query.toLowerCase().split(/\s+/);
    const found = report.streams.filter((r) => words.every((w) => searchable.get(r).includes(w)));
    const ofGrade = (name) => found.filter((record) => record.grade === name);
    const matching = grade ? ofGrade(grade) : found;
    return {
      total: report.streams.length,
      matching: matching.length,
      grades: Object.fromEntries(Object.keys(GRADE_NAMES).map((g) => [g, ofGrade(g).length])),
      notices: report.notices,
      streams: matching.slice(0, limit),
    };
  },
  async stream(id) {
    const record = report.streams.find((each) => each.stream === id);
    if (!record) return null;
    const windows = (await Promise.all(record.blocks.map(inflate))).flat();
    windows.sort((a, b) => a.time - b.time); // a capture's clock may have stepped back
    return { record, windows, history: historyOf(windows) };
  },
  status: () => joined(
    report.start != null && `Capture of ${dateAndClock(report.start)}`,
    report.start != null && duration(report.end - report.start),
    `version ${report.version}`,
  ),
  span: (_, { history }) => [history.time[0], history.time.at(-1)],
  whenEmpty: "No calls were found in this capture.",
  whenHidden: () => [
    "Names and addresses are left out. ",
    html("code", {}, "qoemon analyze"),
    " on the same capture prints them beside this id.",
  ],
});
