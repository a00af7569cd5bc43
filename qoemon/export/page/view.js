// Ties the search, a call and a stream to a source of data: the daemon, or a report's own.
//
// A source has:
//   calls(question)       resolves to the shape of /api/calls
//   streams(q, grade)     of /api/streams, or null
//   call(id)              of /api/calls/CALL, or null; a stream's id gives its call
//   windows(call, stream) to a stream's windows, or null
//   windowsWithin(call, streams, start, end)   to those streams' windows in that time, by id
//   status(answer), usualPeriod, whenEmpty, whenHidden, whenMissing

/** The reason for having no current figures, as a sentence for the operator. */
class Trouble extends Error {}

class View {
  #source;
  #search;
  #call;
  #stream = new StreamView();
  #shown = { call: "", stream: "" };
  #known = null; // the call that is shown
  #openers = {}; // what had the focus when the call or the stream was opened
  #requests = 0;

  constructor(source) {
    this.#source = source;
    this.#search = new SearchView(source, () => this.refresh());
    this.#call = new CallView(source);
    addEventListener("hashchange", () => this.refresh());
    addEventListener("keydown", (event) => this.#press(event));
    // A drag over a row's text selects it, and opens nothing.
    addEventListener("click", (event) => {
      const row = event.target.closest(".rows > a");
      if (row && event.detail && isSelected(row)) event.preventDefault();
    });
    this.refresh();
  }

  /** Takes every name off the screen at once, whether or not the source then answers. */
  forget() {
    this.#known = null;
    adjustPlace(without("q", "find", "where"));
    for (const id of ["search", "call", "stream"]) byId(id).hidden = true;
    for (const node of document.querySelectorAll("main [data-drawn]")) node.replaceChildren();
    byId("find").value = "";
  }

  #press({ key, target }) {
    const { call, stream } = this.#shown;
    if (target.closest("dialog") || (target.matches("input") && target.value)) return;
    if (key === "Escape" && (call || stream)) location.hash = stream ? linkToCall() : linkToSearch();
  }

  async refresh() {
    const request = ++this.#requests;
    const place = currentPlace();
    this.#search.showControls(place);
    let show;
    try {
      show = await (place.call || place.stream ? this.#loadCall(place) : this.#loadSearch(place));
    } catch (error) {
      if (!(error instanceof Trouble)) throw error;
      show = error;
    }
    if (request !== this.#requests) return; // overtaken by a later one
    const failed = show instanceof Trouble;
    document.body.classList.toggle("stale", failed);
    draw(byId("trouble"), failed && html("p", { class: "notice" }, show.message, byId("search").hidden && byId("call").hidden ? "" : " What is shown is not current."));
    if (!failed) show();
  }

  async #loadSearch(place) {
    const [list, streams] = await Promise.all([
      this.#source.calls(questionOf(place, this.#source.usualPeriod)),
      this.#source.streams(place.q, Object.hasOwn(GRADE_NAMES, place.grade) ? place.grade : ""),
    ]);
    return () => this.#arrive(place, list, () => this.#search.show(place, list, streams));
  }

  async #loadCall(place) {
    const call = (place.call && (await this.#source.call(place.call))) || (await this.#followed(place));
    const windows = call && place.stream ? await this.#source.windows(call, place.stream) : null;
    return () => {
      if (call && call.call !== place.call) adjustPlace({ call: call.call });
      const now = currentPlace(); // a window may have been chosen meanwhile
      this.#known = call ?? (this.#known?.call === place.call ? this.#known : null);
      this.#arrive(now, call, () => {
        this.#call.show(now, call);
        if (now.stream) this.#stream.show(now, call, windows);
      });
    };
  }

  /** A stream's id outlives a restart, even where no history keeps its call's. */
  async #followed(place) {
    const earlier = this.#known?.call === place.call && this.#known.streams.toSorted((a, b) => b.end - a.end)[0];
    const stream = place.stream || earlier?.stream;
    return stream ? this.#source.call(stream) : null;
  }

  #arrive(place, answer, fill) {
    const [before, focused] = [this.#shown, document.activeElement];
    const open = Boolean(place.call || place.stream);
    if (open && !byId("search").hidden) this.#openers.call = focused;
    if (place.stream !== before.stream && byId("call").contains(focused)) this.#openers.stream = focused;
    this.#shown = place;
    byId("search").hidden = open;
    byId("call").hidden = !open;
    byId("stream").hidden = !place.stream;
    if (answer) draw(byId("status"), this.#source.status(answer));
    if (answer?.notices) draw(byId("notices"), answer.notices.map((text) => html("p", { class: "notice" }, text)));
    fill();
    this.#moveFocus(before, place, focused);
  }

  /** Into what has opened, or back to what opened that which has closed. */
  #moveFocus(before, { call, stream, person, cursor }, focused) {
    const heading = (id) => byId(id).querySelector("h2");
    const focus = (...choices) => choices.find((node) => node?.checkVisibility() && node !== document.body)?.focus();
    if (stream && stream !== before.stream) {
      if (!byId("call").checkVisibility()) scrollTo(0, 0);
      heading("stream").focus({ preventScroll: true });
    } else if (call && call !== before.call) {
      scrollTo(0, 0);
      heading("call").focus({ preventScroll: true });
    } else if (!call && before.call) {
      focus(byId("calls").querySelector(`[data-key="${CSS.escape(before.call)}"]`), this.#openers.call, byId("q"));
    } else if (!stream && before.stream) {
      focus(this.#openers.stream, heading("call"));
    } else if (cursor !== (before.cursor ?? cursor) && !focused.matches("input, select")) {
      scrollTo(0, 0);
      focus(byId("calls").querySelector("a"));
    } else if (person && person !== before.person) {
      focus(byId("streams").querySelector("a"));
    }
  }
}
