// What is being looked at. It is kept in the address, so Back works and a link shows the same.

const SEARCH_KEYS = ["q", "when", "around", "since", "until", "sort", "grade", "where", "cursor"];
const CALL_KEYS = ["call", "person", "find", "zoom"];
const STREAM_KEYS = ["stream", "at", "side"];

/** Each value is a string, but `where` is a list. */
function currentPlace() {
  const address = new URLSearchParams(location.hash.slice(1));
  const keys = [...SEARCH_KEYS, ...CALL_KEYS, ...STREAM_KEYS];
  return { ...Object.fromEntries(keys.map((key) => [key, address.get(key) ?? ""])), where: address.getAll("where") };
}

const parameters = (values) => new URLSearchParams(Object.entries(values)
  .flatMap(([key, value]) => [value].flat().filter((each) => each || each === 0).map((each) => [key, each])));

/** The address of the current place with these changes. */
const linkTo = (changes) => `#${parameters({ ...currentPlace(), ...changes })}`;

/** Of `at` or `zoom`: a start and an end, or null. One time stands for its window. */
function spanOf(text) {
  const [start, end = start + WINDOW_SECONDS] = text.split("-").map(Number);
  return text && start < end && end < 1e11 ? [start, end] : null;
}

const without = (...keys) => Object.fromEntries(keys.flat().map((key) => [key, ""]));
const linkToCall = () => linkTo(without(STREAM_KEYS));
const linkToSearch = () => linkTo(without(CALL_KEYS, STREAM_KEYS));

/** For a change that Back should not undo, such as a typed letter. */
function adjustPlace(changes) {
  history.replaceState(null, "", linkTo(changes));
  dispatchEvent(new Event("adjusted"));
}

/** With nothing typed, the last hour; a search looks through all that is kept. */
function periodOf(place, usual) {
  if (place.since || place.until) return "any";
  return place.when || (place.q || place.where.length ? "any" : usual);
}

/** In the words of /api/calls. */
function questionOf(place, usual) {
  const { q, where, since, until, cursor } = place;
  const periods = {
    live: { live: 1 },
    "1h": { since: "1h" },
    "24h": { since: "24h" },
    around: { around: place.around },
  };
  return {
    q, where, since, until, cursor,
    sort: place.sort === "recent" ? "recent" : "poor",
    utc_offset: -60 * new Date().getTimezoneOffset(),
    ...periods[periodOf(place, usual)],
  };
}
