// Ties the list and the detail to a source of data: the daemon, or a report's own.
//
// A source has:
//   list(query, grade, limit)  resolves to the shape of /api/streams
//   stream(id)                 resolves to {record, history, windows?}, or null if there is none
//   status(list), span(list, record), whenEmpty, whenHidden(id)

const LISTED_STREAMS = 100;

class View {
  #source;
  #state; // q, grade and stream: kept in the address, so that a link shows the same
  #shown = null; // the stream in the detail
  #chosenTime = null; // the window under the chart's cursor
  #requests = 0;

  constructor(source) {
    this.#source = source;
    byId("filter").addEventListener("input", (event) => this.#set({ q: event.target.value }));
    byId("detail-chart").addEventListener("keydown", (event) => this.#step(event));
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && this.#state.stream) this.#set({ stream: "" });
    });
    addEventListener("hashchange", () => this.#readAddress());
    addEventListener("resize", () => this.#shown && this.#drawChart());
    this.#readAddress();
  }

  #readAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const [q, grade, stream] = ["q", "grade", "stream"].map((key) => address.get(key) ?? "");
    this.#state = { q, grade: Object.hasOwn(GRADE_NAMES, grade) ? grade : "", stream };
    byId("filter").value = q;
    this.refresh();
  }

  #set(changes) {
    Object.assign(this.#state, changes);
    const address = new URLSearchParams(Object.entries(this.#state).filter(([, value]) => value));
    history.replaceState(null, "", `#${address}`);
    this.refresh();
  }

  async refresh() {
    const request = ++this.#requests;
    const { q, grade, stream } = this.#state;
    const answers = await Promise.all([
      this.#source.list(q, grade, LISTED_STREAMS),
      stream ? this.#source.stream(stream) : null,
    ]).catch((error) => error);
    if (request !== this.#requests) return; // overtaken by a later one
    const failed = answers instanceof Error;
    document.body.classList.toggle("stale", failed);
    if (failed) {
      this.#drawNotices([`These figures are not current: ${answers.message}.`]);
      return;
    }
    this.#drawList(answers[0]);
    this.#drawDetail(answers[1]);
  }

  #drawNotices(texts) {
    // A screen reader would read them out again at every refresh.
    if (byId("notices").textContent === texts.join("")) return;
    fill(byId("notices"), texts.map((text) => html("p", { class: "notice" }, text)));
  }

  #drawList(list) {
    const { grade, stream } = this.#state;
    const open = (id) => this.#set({ stream: id });
    fill(byId("status"), this.#source.status(list));
    this.#drawNotices(list.notices);
    refill(byId("grades"), gradeButtons(list.grades, grade, (next) => this.#set({ grade: next })));
    refill(byId("rows"), list.streams.map((record) =>
      streamRow(record, this.#source.span(list, record), record.stream === stream, open)));
    fill(byId("count"), countText(list, this.#source.whenEmpty));
  }

  #drawDetail(found) {
    const id = this.#state.stream;
    const earlier = this.#shown?.record.stream === id ? this.#shown : null;
    this.#shown = found ?? earlier;
    if (!earlier) this.#chosenTime = null;
    byId("detail").hidden = !id;
    byId("detail").classList.toggle("ended", !found);
    refill(byId("detail-head"), id && this.#heading(id, found));
    if (!this.#shown) {
      for (const part of ["chart", "window", "identity"]) fill(byId(`detail-${part}`));
      return;
    }
    this.#drawChart();
    // Left alone while it is the same, so that its text can be selected and copied.
    const identity = identityView(this.#shown.record, this.#source.whenHidden(id));
    if (!identity.isEqualNode(byId("detail-identity").firstChild)) {
      fill(byId("detail-identity"), identity);
    }
  }

  #heading(id, found) {
    const record = this.#shown?.record;
    const direction = record?.direction !== "unknown" && record?.direction;
    const gone = record ? "This stream has ended." : "No such stream. It may have ended.";
    const showCall = () => {
      byId("filter").value = record.call;
      this.#set({ q: record.call, grade: "" });
    };
    return [
      html("h2", { class: "id" }, wireText(id)),
      html("span", { class: "minor" }, found ? joined(direction, `by ${record.source}`) : gone),
      found?.record.call && html("button", { "data-key": "call", click: showCall }, "Same call"),
      html("button", { "data-key": "close", click: () => this.#set({ stream: "" }) }, "Close"),
    ];
  }

  /** Until one is chosen: the worst window where all are at hand, and else the latest. */
  #chosenIndex() {
    const { history, windows } = this.#shown;
    const chosen = history.time.indexOf(this.#chosenTime);
    if (chosen >= 0) return chosen;
    if (!windows) return history.time.length - 1;
    const lowest = (i) => Math.min(history.mos[i] ?? Infinity, history.frame_mos[i] ?? Infinity);
    return history.time.reduce((worst, _, i) => (lowest(i) < lowest(worst) ? i : worst), 0);
  }

  #drawChart() {
    const { record, history, windows } = this.#shown;
    const legend = html("div", { class: "legend" });
    const show = (index) => {
      const window = windows?.[index] ?? record;
      const title = `${windows ? "Window" : "Latest window,"} ending ${clock(window.time)}`;
      fill(legend, chartLegend(history, index));
      fill(byId("detail-window"), windowView(window, title));
    };
    const chart = historyChart(history, byId("detail-chart").clientWidth, this.#chosenIndex(),
      (index) => {
        this.#chosenTime = history.time[index];
        show(index);
      });
    chart.addEventListener("pointerleave", () => {
      if (windows) return;
      this.#chosenTime = null;
      this.#drawChart();
    });
    fill(byId("detail-chart"), chart, legend);
    show(this.#chosenIndex());
  }

  #step(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || !this.#shown) return;
    event.preventDefault();
    this.#chosenTime = this.#shown.history.time[this.#chosenIndex() + step] ?? this.#chosenTime;
    this.#drawChart();
  }
}
