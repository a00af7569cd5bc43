// One call: its verdict, timeline, incidents, people and streams.

const MOST_ROWS = 50;

/** The chosen one, those at fault and a talk's few speakers are never among the people left out. */
function peopleShown(call, chosen, most) {
  const senders = new Set(call.streams.map((each) => each.sender));
  const culprits = call.incidents.slice(0, most / 2).map((each) => each.culprit_id);
  const needed = new Set([chosen, ...culprits, ...(senders.size < most / 2 ? senders : [])]);
  const kept = call.participants.toSorted((a, b) => needed.has(b.id) - needed.has(a.id)).slice(0, most);
  return kept.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

function linkToIncident(call, incident) {
  const hurt = new Set(incident.streams);
  const [first] = call.streams.filter((each) => hurt.has(each.stream))
    .sort((a, b) => (a.receiver == null) - (b.receiver == null) || a.lowest_mos - b.lowest_mos);
  return linkTo({ stream: first?.stream, at: `${incident.start}-${incident.end}` });
}

function pathOf(names, { sender, receiver, direction, screen }) {
  const end = (id, otherwise) => (names.has(id) ? wireText(names.get(id)) : otherwise);
  return [end(sender, direction === "downlink" ? "gateway" : "someone"), screen && " (screen)", " → ",
    end(receiver, direction === "uplink" ? "gateway" : "someone")];
}

const namesOf = (call) => new Map(call.participants.map(({ id, name }) => [id, name]));
const titled = (title) => html("div", { class: "titled" }, html("h3", {}, title));
const foot = (shown, all, text) =>
  shown < all && html("p", { class: "foot" }, `${shown} of ${whole(all)} are shown. ${text}`);

function callHead(call, whenHidden) {
  const grade = call.poor_seconds ? "poor" : call.incidents.length ? "fair" : gradeOf(call.lowest_mos);
  return [
    html("a", { class: "back", href: linkToSearch() }, "← All calls"),
    html("div", { class: "title" }, html("h2", { tabindex: -1 }, titleOf(call)), liveTag(call)),
    html("p", { class: "minor" }, joined(dateAndClock(call.start), duration(call.end - call.start),
      peopleCount(call), call.server && wireText(call.server),
      call.room != null && call.call_id && wireText(call.call_id), html("code", {}, call.call))),
    html("p", { id: "verdict", class: grade }, sentencesOf(call.verdict)),
    !call.identities && html("p", { class: "minor" }, whenHidden),
  ];
}

function incidentsView(call) {
  const worst = call.incidents.toSorted((a, b) => b.poor_seconds - a.poor_seconds).slice(0, MOST_ROWS);
  const row = (incident) =>
    html("a", { class: "incident", href: linkToIncident(call, incident), draggable: "false",
      "data-key": `${incident.start} ${incident.blame} ${incident.culprit}` },
    scoreBadge(incident.lowest_mos, "The lowest score"),
    html("div", {},
      html("div", {}, html("b", {}, period(incident.start, incident.end)), " ", blameTag(incident.blame)),
      html("p", {}, wireText(incident.headline))));
  return [
    titled("Incidents"),
    html("div", { class: "rows" }, rows(worst.sort((a, b) => a.start - b.start).map(row))),
    foot(worst.length, call.incidents.length, "The others were shorter."),
  ];
}

function connectionText({ failed, first_frame_seconds: first, transport, relay, browser, ended } = {}) {
  const words = [browser, transport, relay > 0 && "by TURN", failed && `failed: ${failed}`,
    first != null && `first frame after ${seconds(first)}`, ended && (HANG_UPS.has(ended) ? `hung up (${ended})` : `ended: ${ended}`)];
  return present(words).map(wireText);
}

function peopleView(call, chosen) {
  const people = peopleShown(call, chosen, MOST_ROWS);
  const row = (person) =>
    html("a", { class: "person-row", "data-key": person.id, "aria-current": person.id === chosen || null,
      href: linkTo({ person: person.id === chosen ? "" : person.id }), draggable: "false" },
    timeBadge(person),
    html("div", {},
      html("div", {}, html("b", {}, wireText(person.name)), " ",
        person.blamed_seconds > 0 && html("span", { class: "blame" }, `at fault for ${duration(person.blamed_seconds)}`)),
      minor(joined(scoresText(person), person.start != null && period(person.start, person.end), connectionText(person.connection)))));
  return [
    titled("People"),
    html("div", { class: "rows" }, rows(people.map(row))),
    foot(people.length, call.participants.length, "Filter the streams by name to find another."),
  ];
}

const scoresText = ({ mean_mos: mean, lowest_mos: lowest }) =>
  mean != null && `mean ${scoreText(mean)}, lowest ${scoreText(lowest)}`;

function streamsView(call, place, order) {
  const names = namesOf(call);
  const facts = (each) => present([scoresText(each), each.video_codec, each.height && `${each.height}p`,
    each.audio_codec, each.video_ssrc == null && !each.video_codec && "audio alone",
    each.direction !== "unknown" && each.direction, each.stream]);
  const words = place.find.toLowerCase().split(/\s+/);
  const matches = (each) => {
    const ssrcs = present([each.video_ssrc, each.audio_ssrc]);
    const text = [names.get(each.sender), names.get(each.receiver) ?? "gateway", each.screen && "screen",
      each.poor_seconds ? "poor" : GRADE_NAMES[gradeOf(each.lowest_mos)], facts(each), ssrcs, ssrcs.map(ssrcText),
      Object.values(each.identity ?? {})];
    const lower = present(text).join(" ").toLowerCase();
    return words.every((word) => lower.includes(word));
  };
  const ofPerson = call.streams.filter((each) => !place.person || [each.sender, each.receiver].includes(place.person));
  const found = (place.find ? ofPerson.filter(matches) : ofPerson).sort((a, b) => b.poor_seconds - a.poor_seconds);
  const shown = order.of(`${call.call} ${place.person} ${place.find}`, found.slice(0, MOST_ROWS), "stream",
    (a, b) => a.poor_seconds > 1.25 * b.poor_seconds);
  const row = (each) =>
    html("a", { class: "stream-row", href: linkTo({ stream: each.stream, at: "" }), "data-key": each.stream,
      "aria-current": each.stream === place.stream || null, draggable: "false" },
    timeBadge(each),
    html("div", {}, html("div", {}, html("b", {}, pathOf(names, each))), minor(joined(facts(each).map(spelled)))));
  return [
    html("div", { class: "rows" }, rows(shown.map(row))),
    found.length ? foot(shown.length, found.length, "Filter to find another.") : html("p", { class: "foot" }, "No stream matches."),
  ];
}

class CallView {
  #source;
  #timeline = new Timeline();
  #order = new SteadyOrder();
  #call;

  constructor(source) {
    this.#source = source;
    byId("find").addEventListener("input", ({ target }) => {
      adjustPlace({ find: target.value });
      this.show(currentPlace(), this.#call);
    });
  }

  show(place, call) {
    this.#call = call;
    byId("call-body").hidden = !call;
    if (!call) {
      return draw(byId("call-head"), html("a", { class: "back", href: linkToSearch() }, "← All calls"),
        html("h2", { tabindex: -1 }, "No such call"), html("p", {}, this.#source.whenMissing));
    }
    if (byId("find").value !== place.find) byId("find").value = place.find;
    draw(byId("call-head"), callHead(call, this.#source.whenHidden));
    this.#timeline.show(call, place);
    byId("incidents").hidden = !call.incidents.length;
    draw(byId("incidents"), incidentsView(call));
    byId("people").hidden = !call.participants.length;
    draw(byId("people"), peopleView(call, place.person));
    draw(byId("of-person"), place.person && html("a", { class: "person", href: linkTo({ person: "" }), title: "Show everyone's" },
      "of ", wireText(nameIn(call, place.person) ?? place.person), " ×"));
    draw(byId("streams"), streamsView(call, place, this.#order));
  }
}
