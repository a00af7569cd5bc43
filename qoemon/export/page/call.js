// One call: its verdict, timeline, incidents, people and streams.

const MOST_ROWS = 50;

/** The chosen ones, those at fault and a talk's few speakers are never among the people left out. */
function peopleShown(call, chosen, most) {
  const senders = new Set(call.streams.map((each) => each.sender));
  const culprits = call.incidents.slice(0, most / 2).map((each) => each.culprit_id);
  const needed = new Set([...chosen, ...culprits, ...(senders.size < most / 2 ? senders : [])]);
  const kept = call.participants.toSorted((a, b) => needed.has(b.id) - needed.has(a.id)).slice(0, most);
  return kept.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

function linkToIncident(call, incident) {
  const hurt = new Set(incident.streams);
  const [first] = call.streams.filter((each) => hurt.has(each.stream))
    .sort((a, b) => (a.receiver == null) - (b.receiver == null) || a.lowest_mos - b.lowest_mos);
  return linkTo({ stream: first?.stream, at: `${incident.start}-${incident.end}`, side: "" });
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
  const grade = callGrade(call) === "good" && call.incidents.length ? "fair" : callGrade(call);
  const line = ({ about, text }) =>
    html("div", { class: about }, html("dt", {}, VERDICT_LABELS[about]), html("dd", {}, sentence(text)));
  const elsewhere = call.utc_offset !== -60 * new Date(1e3 * call.start).getTimezoneOffset();
  return [
    html("a", { class: "back", href: linkToSearch() }, "← All calls"),
    html("div", { class: "title" }, html("h2", { tabindex: -1 }, titleOf(call)), liveTag(call)),
    html("p", { class: "minor" }, joined(dateAndClock(call.start), call.end > call.start && duration(call.end - call.start),
      peopleCount(call), call.gateways.length > 1 ? call.gateways.map(wireText) : call.server && wireText(call.server),
      call.room != null && call.call_id && wireText(call.call_id), html("code", {}, call.call))),
    html("section", { id: "verdict", class: grade, "aria-label": "The verdict" },
      html("div", { class: "lead" }, html("p", {}, sentence(call.headline)),
        html("button", { id: "copy", title: "Copy the verdict for a ticket", "aria-live": "polite" }, "Copy")),
      html("dl", {}, call.verdict_lines.map(line))),
    elsewhere && html("p", { class: "minor" }, "The verdict has qoemon's time zone, and the rest of this page has yours."),
    !call.identities && html("p", { class: "minor" }, whenHidden),
  ];
}

/** By the old command, since navigator.clipboard is missing from a page that is served without TLS. */
function copyVerdict(call) {
  const where = call.room != null ? ` in room ${call.room}` : call.call_id ? ` (${call.call_id})` : "";
  const text = [`Call ${call.call}${where}`, ...call.verdict_lines.map((line) => line.text)].map(spelled).join("\n");
  const write = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  getSelection().selectAllChildren(byId("verdict").querySelector("dl"));
  addEventListener("copy", write);
  const copied = document.execCommand("copy");
  removeEventListener("copy", write);
  if (copied) getSelection().removeAllRanges();
  draw(byId("copy"), copied ? "Copied" : "Press Ctrl+C");
}

function incidentsView(call) {
  const length = ({ start, end }) => end - start;
  const worst = call.incidents.toSorted((a, b) => length(b) - length(a)).slice(0, MOST_ROWS);
  const row = (incident) =>
    html("a", { class: "incident", href: linkToIncident(call, incident), draggable: "false",
      "data-key": `${incident.start} ${incident.blame} ${incident.culprit_id}` },
    scoreBadge(incident.lowest_mos, "The lowest score"),
    html("div", {},
      html("div", {}, html("b", {}, period(incident.start, incident.end)), " ", blameTag(incident.blame)),
      html("p", {}, sentence(incident.headline)),
      incident.evidence && note(sentence(incident.evidence))));
  return [
    titled("Incidents"),
    html("div", { class: "rows" }, rows(worst.sort((a, b) => a.start - b.start).map(row))),
    foot(worst.length, call.incidents.length, "The others were shorter."),
  ];
}

const notesView = (call) => [
  titled("What the gateway said"),
  html("ul", {}, call.notes.slice(-MOST_ROWS).map(({ time, participant, text }) =>
    html("li", {}, joined(minor(clock(time)), participant && html("b", {}, wireText(nameIn(call, participant))), spelled(text))))),
  foot(MOST_ROWS, call.notes.length, "The others were earlier."),
];

function connectionText(facts = {}) {
  const { failed, first_frame_seconds: first, transport, relay, browser, os, address, numbers, ended } = facts;
  const tags = Object.entries(facts).filter(([name]) => name.startsWith("tag.")).map(([name, value]) => `${name.slice(4)}: ${value}`);
  const words = [browser, os, transport, relay > 0 && "by TURN", address, numbers?.split(" ")[0], tags, failed && `failed: ${failed}`,
    first != null && `first frame after ${seconds(first)}`, ended && (HANG_UPS.has(ended) ? `hung up (${ended})` : `ended: ${ended}`)];
  return present(words).map(wireText);
}

function peopleView(call, chosen) {
  const people = peopleShown(call, [chosen], MOST_ROWS);
  const row = (person) =>
    html("a", { class: "person-row", "data-key": person.id, "aria-current": person.id === chosen || null,
      href: linkTo({ person: person.id === chosen ? "" : person.id }), draggable: "false" },
    wordBadge(worstGrade(person)),
    html("div", {},
      html("div", {}, html("b", {}, wireText(person.name)), " ",
        person.blamed_seconds > 0 && html("span", { class: "blame" }, `at fault for ${duration(person.blamed_seconds)}`)),
      minor(joined(person.hurt_seconds > 0 && `hurt for ${duration(person.hurt_seconds)}`, scoresText(person),
        person.rating && `they rated it ${person.rating} of 5`,
        person.start != null && period(person.start, person.end), connectionText(person.connection)))));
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
  const words = folded(place.find).split(/\s+/);
  const matches = (each) => {
    const ssrcs = present([each.video_ssrc, each.audio_ssrc]);
    const text = [names.get(each.sender), names.get(each.receiver) ?? "gateway", each.screen && "screen",
      GRADE_NAMES[worstGrade(each)], facts(each), ssrcs, ssrcs.map(ssrcText),
      Object.values(each.identity ?? {})];
    const lower = folded(present(text).join(" "));
    return words.every((word) => lower.includes(word));
  };
  const ofPerson = call.streams.filter((each) => !place.person || [each.sender, each.receiver].includes(place.person));
  const found = (place.find ? ofPerson.filter(matches) : ofPerson).sort((a, b) => b.poor_seconds - a.poor_seconds);
  const shown = order.of(`${call.call} ${place.person} ${place.find}`, found.slice(0, MOST_ROWS), "stream",
    (a, b) => a.poor_seconds > 1.25 * b.poor_seconds);
  const row = (each) =>
    html("a", { class: "stream-row", href: linkTo({ stream: each.stream, at: "", side: "" }), "data-key": each.stream,
      "aria-current": each.stream === place.stream || null, draggable: "false" },
    wordBadge(worstGrade(each)),
    html("div", {}, html("div", {}, html("b", {}, pathOf(names, each))), minor(joined(facts(each).map(spelled)))));
  return [
    html("div", { class: "rows" }, rows(shown.map(row))),
    found.length ? foot(shown.length, found.length, "Filter to find another.") : html("p", { class: "foot" }, "No stream matches."),
  ];
}

class CallView {
  #source;
  #timeline;
  #order = new SteadyOrder();
  #call;

  constructor(source) {
    this.#source = source;
    this.#timeline = new Timeline(source);
    byId("call-head").addEventListener("click", ({ target }) => target.id === "copy" && copyVerdict(this.#call));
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
    byId("timeline-card").hidden = byId("streams-card").hidden = !call.streams.length;
    if (call.streams.length) this.#timeline.show(call, place);
    byId("notes").hidden = !call.notes.length;
    draw(byId("notes"), notesView(call));
    byId("incidents").hidden = !call.incidents.length;
    draw(byId("incidents"), incidentsView(call));
    byId("people").hidden = !call.participants.length;
    draw(byId("people"), peopleView(call, place.person));
    draw(byId("of-person"), place.person && html("a", { class: "person", href: linkTo({ person: "" }), title: "Show everyone's" },
      "of ", wireText(nameIn(call, place.person) ?? place.person), " ×"));
    draw(byId("streams"), streamsView(call, place, this.#order));
  }
}
