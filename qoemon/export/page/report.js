// The data inside a report as the view's source.

const LISTED_CALLS = 100;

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

new View({
  async calls({ q, sort, since = -Infinity, until = Infinity }) {
    const words = q.toLowerCase().split(/\s+/);
    const found = reported.filter((call) =>
      call.end >= since && call.start <= until && words.every((word) => call.words.includes(word)));
    if (sort === "recent") found.sort((a, b) => b.start - a.start);
    const { identities } = EMBEDDED;
    return { calls: found.slice(0, LISTED_CALLS), more: found.length > LISTED_CALLS, identities, notices };
  },
  streams: async () => null,
  async call(id) {
    const found = reported.find(({ words }) => ` ${words} `.includes(` ${id} `));
    const call = await inflate(blocks.get(`call/${found?.call}`));
    return call && { ...call, live: false, identities: EMBEDDED.identities, notices };
  },
  windows: ({ call }, stream) => inflate(blocks.get(`call/${call}/${stream}`)),
  status: () => `Report, version ${version}`,
  usualPeriod: "any",
  whenEmpty: "No calls were found.",
  whenMissing: "It is not in this report.",
  whenHidden: "Names and addresses are left out of this report.",
});
