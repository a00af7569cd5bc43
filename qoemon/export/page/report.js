// The data inside a report as the view's source.

const LISTED_CALLS = 100;
const AROUND_SECONDS = 900;

function inflate(block) {
  if (!block) return null;
  const bytes = Uint8Array.from(atob(block), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const { notices, version } = EMBEDDED;
const blocks = new Map(Object.entries(EMBEDDED.blocks));
const reported = await inflate(blocks.get("calls"));

document.title = "qoemon report";
for (const option of byId("when").querySelectorAll("[value=live], [value$=h]")) option.remove();
if (reported.length === 1 && !location.hash) adjustPlace({ call: reported[0].call });

/** What the words were found in, or null. As in history/matching.py, a name is of one person. */
function matchesOf(call, words) {
  const has = (text, word) => folded(`${text} ${call.spellings[text] ?? ""}`).includes(word);
  const shown = [call.room != null && `Room ${call.room}`, call.call_id, callWord(call), startText(call),
    call.incidents.map(({ causes, blame, detail }) => [causes, blame, detail]), `Call ${call.call}`, call.ids];
  const general = new Map(words.map((word) => [word, present(shown).find((text) => has(text, word))]));
  const rest = words.filter((word) => !general.get(word));
  const names = call.participants.map(({ name }) => name);
  const one = names.filter((name) => (rest.length ? rest : words).every((word) => has(name, word)));
  const several = rest.map((word) => names.find((name) => folded(name) === word));
  if (rest.length && !one.length && several.includes(undefined)) return null;
  return words.length ? [...new Set(present([one.length ? one.slice(0, 3) : several, ...general.values()]))] : [];
}

new View({
  async calls({ q, sort, around, cursor }) {
    const words = folded(q).split(/[\s,]+/).filter(Boolean);
    const distance = ({ start, end }) => Math.max(start - around, around - end, 0);
    const found = reported.map((call) => ({ ...call, matched: matchesOf(call, words) }))
      .filter((call) => call.matched && (!around || distance(call) <= AROUND_SECONDS));
    if (around) found.sort((a, b) => distance(a) - distance(b));
    else if (sort === "recent") found.sort((a, b) => b.start - a.start);
    const skipped = Number(cursor) || 0;
    const next = skipped + LISTED_CALLS < found.length && skipped + LISTED_CALLS;
    return {
      calls: found.slice(skipped, skipped + LISTED_CALLS), total: found.length, total_is_exact: true,
      skipped, next, around: Number(around), identities: EMBEDDED.identities, notices,
    };
  },
  streams: async () => null,
  async call(id) {
    const found = reported.find(({ ids }) => ids.includes(id));
    const call = await inflate(blocks.get(`call/${found?.call}`));
    return call && { ...call, live: false, identities: EMBEDDED.identities, notices };
  },
  windows: ({ call }, stream) => inflate(blocks.get(`call/${call}/${stream}`)),
  async windowsWithin(call, streams, start, end) {
    const within = async (stream) =>
      [stream, (await this.windows(call, stream))?.filter(({ time }) => start < time && time <= end)];
    return Object.fromEntries(await Promise.all(streams.map(within)));
  },
  status: () => `Report, version ${version}`,
  usualPeriod: "any",
  whenEmpty: "No calls were found.",
  whenMissing: "It is not in this report.",
  whenHidden: "Names and addresses are left out of this report.",
});
