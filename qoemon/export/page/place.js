// What is being looked at. It is kept in the address, so Back works and a link shows the same.

const SEARCH_KEYS = ["q", "when", "around", "sort", "grade"];
const CALL_KEYS = ["call", "person", "find"];
const STREAM_KEYS = ["stream", "at"];

function currentPlace() {
  const address = new URLSearchParams(location.hash.slice(1));
  const keys = [...SEARCH_KEYS, ...CALL_KEYS, ...STREAM_KEYS];
  return Object.fromEntries(keys.map((key) => [key, address.get(key) ?? ""]));
}

/** The address of the current place with these changes. */
const linkTo = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...currentPlace(), ...changes }).filter(([, value]) => value))}`;

const without = (...keys) => Object.fromEntries(keys.flat().map((key) => [key, ""]));
const linkToCall = () => linkTo(without(STREAM_KEYS));
const linkToSearch = () => linkTo(without(CALL_KEYS, STREAM_KEYS));

/** For a change that Back should not undo, such as a typed letter. */
const adjustPlace = (changes) => history.replaceState(null, "", linkTo(changes));

const AROUND_SECONDS = 900;

/** With nothing typed, the last hour; a search looks through all that is kept. */
const periodOf = (place, usual) => place.when || (place.q ? "any" : usual);

/** In the words of /api/calls. */
function questionOf(place, usual) {
  const when = periodOf(place, usual);
  const around = Number(place.around);
  const periods = {
    live: { live: 1 },
    "1h": { since: "1h" },
    "24h": { since: "24h" },
    around: around ? { since: around - AROUND_SECONDS, until: around + AROUND_SECONDS } : {},
  };
  return { q: place.q, sort: place.sort === "recent" ? "recent" : "poor", ...periods[when] };
}
