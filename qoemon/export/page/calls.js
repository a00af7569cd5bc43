// The search: calls, and the live streams that match.

const SHOWN_PEOPLE = 4;
const SHOWN_LIVE_STREAMS = 20;
const CLEAR_MOS_MARGIN = 0.3;

const titleOf = (call) => {
  if (call.room != null) return ["Room ", wireText(call.room)];
  return call.call_id == null ? `Call ${call.call}` : wireText(call.call_id);
};
/** A line for each fault. */
const sentencesOf = (verdict) => verdict.split(/(?<=at fault\.) /).map((each) => [wireText(each), " "]);
const liveTag = (call) => call.live && html("span", { class: "live" }, "live");
const peopleCount = (call) => call.participants.length > 0 && plural(call.participants.length, "person", "people");

function callRow(call) {
  const { participants } = call;
  const person = ({ name, poor_seconds: poor }) =>
    html("span", { class: `person ${poor ? "poor" : ""}` }, wireText(name));
  return html("a", { class: "call-row", href: linkTo({ call: call.call }), "data-key": call.call, draggable: "false" },
    timeBadge(call),
    html("div", { class: "what" },
      html("div", { class: "title" }, html("b", {}, titleOf(call)), liveTag(call)),
      html("p", { class: "verdict" }, sentencesOf(call.verdict)),
      html("div", { class: "people" }, participants.slice(0, SHOWN_PEOPLE).map(person),
        participants.length > SHOWN_PEOPLE && minor(`and ${whole(participants.length - SHOWN_PEOPLE)} more`))),
    html("div", { class: "when minor" },
      html("div", {}, `${date(call.start)}, ${minuteClock(call.start)}`),
      html("div", {}, joined(duration(call.end - call.start), peopleCount(call)))));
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
    const follow = (id, value) => byId(id).addEventListener("input", ({ target }) => {
      adjustPlace({ [id]: value ? value(target.value) : target.value });
      changed();
    });
    for (const id of ["q", "when", "sort"]) follow(id);
    follow("around", (local) => local && new Date(local) / 1e3);
  }

  showControls(place) {
    const when = periodOf(place, this.#source.usualPeriod);
    for (const [id, value] of Object.entries({ q: place.q, when, sort: place.sort })) {
      if (byId(id).value !== value) byId(id).value = value;
    }
    byId("around").hidden = when !== "around";
    const around = new Date(1e3 * place.around);
    if (place.around && isFinite(around) && !byId("around").value) {
      byId("around").value = new Date(around - 6e4 * around.getTimezoneOffset()).toISOString().slice(0, 16);
    }
  }

  show(place, list, streams) {
    const question = JSON.stringify(SEARCH_KEYS.map((name) => place[name]));
    const before = place.sort === "recent"
      ? (a, b) => a.start > b.start
      : (a, b) => a.poor_seconds > 1.25 * b.poor_seconds;
    draw(byId("calls"), rows(this.#calls.of(question, list.calls, "call", before).map(callRow)));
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

  #countText(place, { calls, more, identities }) {
    if (more) return `The first ${calls.length} calls. Search to find another.`;
    if (calls.length) return `${plural(calls.length, "call")}.`;
    const limited = periodOf(place, this.#source.usualPeriod) !== "any";
    return [
      place.q ? "No call matches. " : this.#source.whenEmpty,
      place.q && !identities && this.#source.whenHidden,
      limited && [" ", html("a", { href: linkTo({ when: "any" }) }, "Look at any time")],
    ];
  }
}
