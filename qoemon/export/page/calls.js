// The search: calls, and the live streams that match.

const SHOWN_PEOPLE = 4;
const SHOWN_LIVE_STREAMS = 20;
const CLEAR_MOS_MARGIN = 0.3;

const titleOf = (call) => {
  if (call.room != null) return ["Room ", wireText(call.room)];
  return call.call_id == null ? `Call ${call.call}` : wireText(call.call_id);
};
const liveTag = (call) => call.live && html("span", { class: "live" }, "live");
const peopleCount = (call) => call.participants.length > 0 && plural(call.participants.length, "person", "people");
const startText = (call) => `${date(call.start)}, ${minuteClock(call.start)}`;

/** A busy or cancelled call failed, but there is nothing to try about it. */
function callGrade(call) {
  if (call.outcome === "connected") return worstGrade(call);
  return call.verdict_lines.some(({ about }) => about === "try") ? "poor" : "unscored";
}
const callWord = (call) => (call.outcome === "connected" ? GRADE_NAMES[worstGrade(call)] : call.outcome);

function callRow(call) {
  const { participants, matched = [] } = call;
  const person = ({ name, poor_seconds: poor }) =>
    html("span", { class: `person ${poor ? "poor" : ""}` }, wireText(name));
  return html("a", { class: "call-row", href: linkTo({ call: call.call }), "data-key": call.call, draggable: "false" },
    wordBadge(callGrade(call), callWord(call)),
    html("div", { class: "what" },
      html("div", { class: "title" }, html("b", {}, titleOf(call)), liveTag(call)),
      html("p", { class: "verdict" }, sentence(call.headline)),
      html("div", { class: "people" }, participants.slice(0, SHOWN_PEOPLE).map(person),
        participants.length > SHOWN_PEOPLE && minor(`and ${whole(participants.length - SHOWN_PEOPLE)} more`)),
      matched.length > 0 && html("p", { class: "matched minor" }, "Found by ", joined(matched.map((each) => html("mark", {}, wireText(each)))))),
    html("div", { class: "when minor" },
      html("div", {}, startText(call)),
      html("div", {}, joined(call.end > call.start && duration(call.end - call.start), peopleCount(call)))));
}

/** For a daemon that has had no input at all. */
function nothingArrived(listening) {
  const way = ([setting, places]) => {
    const [what, advice] = WAYS_IN[setting] ?? [`${setting} on`];
    return html("li", {}, html("b", {}, `${what} `), joined(places.map((each) => html("code", {}, each))), advice && note(advice));
  };
  return [
    html("h2", {}, "Nothing has arrived yet"),
    html("p", {}, "qoemon is running, but has had no packet or report since it started. It listens for:"),
    html("ul", {}, Object.entries(listening).map(way)),
    html("p", {}, "To connect a gateway another way, use one of the settings ",
      Object.keys(WAYS_IN).filter((each) => !listening[each]).map((each, place) => [place > 0 && ", ", html("code", {}, each)]),
      ". The manual's gateways.md has a recipe for each. To see a call now, run ", html("code", {}, "qoemon demo"), "."),
  ];
}

function filterLinks({ where, since, until }) {
  const link = (text, changes) =>
    html("a", { class: "person", href: linkTo({ ...changes, cursor: "" }), title: "Remove this filter" }, text, " ×");
  const time = (text) => (Math.abs(text) < 1e11 ? `${date(text)}, ${minuteClock(text)}` : wireText(text));
  return [
    where.map((each) => link(wireText(each), { where: where.filter((other) => other !== each) })),
    since && link(["since ", time(since)], { since: "" }),
    until && link(["until ", time(until)], { until: "" }),
  ];
}

function liveStreamRow(record) {
  const { video, audio, identity, stream } = record;
  const who = identity?.name ?? identity?.cname;
  const reason = record.mos == null ? `no score: ${record.reason}` : record.reason;
  const picture = pictureCause(record);
  const byPictureAlone = picture && gradeOf(record.mos) === "good";
  return html("a", { class: "stream-row", href: linkTo({ call: record.call, stream }), "data-key": stream, draggable: "false" },
    scoreBadge(delivered(record)),
    html("div", {},
      html("div", {}, html("b", {}, joined(!byPictureAlone && reason, picture)), " ", blameTag(record.blame),
        marksOf(record).map(markTag)),
      minor(joined(who && wireText(who), stream, record.direction !== "unknown" && record.direction,
        video?.codec, video?.height && `${video.height}p`, audio?.codec))));
}

function gradeLinks(counts, chosen) {
  return [
    minor("Live streams"),
    Object.entries(GRADE_NAMES).map(([grade, name]) =>
      html("a", {
        class: counts[grade] ? grade : "unscored",
        href: linkTo({ grade: grade === chosen ? "" : grade }),
        "aria-current": grade === chosen || null,
      }, html("b", {}, whole(counts[grade])), ` ${name}`)),
  ];
}

class SearchView {
  #source;
  #calls = new SteadyOrder();
  #streams = new SteadyOrder();

  constructor(source, changed) {
    this.#source = source;
    const follow = (id, changes) => byId(id).addEventListener("input", ({ target }) => {
      adjustPlace({ ...changes(target.value), cursor: "" });
      changed();
    });
    follow("q", (q) => ({ q }));
    follow("sort", (sort) => ({ sort }));
    follow("when", (when) => {
      const around = when === "around" && (currentPlace().around || 60 * Math.floor(Date.now() / 6e4));
      return { when, around, since: "", until: "" };
    });
    // While a time is half typed, the list stays with the last whole one, and says so.
    follow("around", (local) => (local ? { around: new Date(local) / 1e3 } : {}));
    byId("around").addEventListener("blur", () => this.showControls(currentPlace()));
  }

  showControls(place) {
    const when = periodOf(place, this.#source.usualPeriod);
    const time = new Date(1e3 * (place.around || NaN));
    const around = isFinite(time) ? new Date(time - 6e4 * time.getTimezoneOffset()).toISOString().slice(0, 16) : "";
    const halfTyped = document.activeElement === byId("around") && !byId("around").value;
    for (const [id, value] of Object.entries({ q: place.q, when, sort: place.sort, ...(halfTyped ? {} : { around }) })) {
      if (byId(id).value !== value) byId(id).value = value;
    }
    byId("around").hidden = when !== "around";
    draw(byId("filters"), filterLinks(place));
  }

  show(place, list, streams) {
    const question = JSON.stringify(SEARCH_KEYS.map((name) => place[name]));
    const before = place.sort === "recent"
      ? (a, b) => a.start > b.start
      : (a, b) => a.poor_seconds > 1.25 * b.poor_seconds;
    const calls = list.around ? list.calls : this.#calls.of(question, list.calls, "call", before);
    const untouched = list.arrived === false && !place.q;
    byId("sort").hidden = Boolean(list.around);
    byId("welcome").hidden = !untouched;
    draw(byId("welcome"), untouched && nothingArrived(list.listening));
    draw(byId("agreement"), list.agreement);
    draw(byId("calls"), rows(calls.map(callRow)));
    draw(byId("count"), this.#countText(place, list));
    draw(byId("grades"), streams && gradeLinks(streams.grades, place.grade));
    byId("live-streams").hidden = !(streams && (place.grade || (place.q && streams.matching && !list.calls.length)));
    if (!byId("live-streams").hidden) this.#showStreams(question, streams);
  }

  #showStreams(question, { streams, matching }) {
    const worse = (a, b) => (delivered(a) ?? 6) < (delivered(b) ?? 6) - CLEAR_MOS_MARGIN;
    const shown = this.#streams.of(question, streams, "stream", worse).slice(0, SHOWN_LIVE_STREAMS);
    draw(byId("live-streams"),
      html("div", { class: "rows" }, rows(shown.map(liveStreamRow))),
      html("p", { class: "foot" }, plural(matching, "live stream"),
        shown.length < matching ? `; the worst ${shown.length} are shown.` : "."));
  }

  #countText(place, { calls, total, total_is_exact: exact, skipped, next, around, identities }) {
    const all = `${exact ? "" : "at least "}${plural(total, "call")}`;
    const order = around && `, nearest to ${date(around)}, ${minuteClock(around)} first`;
    if (next || place.cursor) {
      return [
        html("span", {}, calls.length ? [`${whole(skipped + 1)}–${whole(skipped + calls.length)} of ${all}`, order, "."] : "No more calls."),
        place.cursor && html("a", { href: linkTo({ cursor: "" }), "data-key": "first" }, "First page"),
        next && html("a", { href: linkTo({ cursor: next }), "data-key": "next", rel: "next" }, "Next page"),
      ];
    }
    if (calls.length) return [plural(calls.length, "call"), order, "."];
    const limited = periodOf(place, this.#source.usualPeriod) !== "any";
    return [
      place.q || place.where.length ? "No call matches. " : this.#source.whenEmpty,
      place.q && !identities && this.#source.whenHidden,
      limited && [" ", html("a", { href: linkTo({ when: "any", around: "" }) }, "Look at any time")],
    ];
  }
}
