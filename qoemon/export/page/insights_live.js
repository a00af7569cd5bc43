// The question is in the address, so that it can be shared. Paths are relative, for proxies.

const question = () => new URLSearchParams(location.hash.slice(1));
const isoDay = (time) => new Date(time).toISOString().slice(0, 10);

/** The name, `since` and `until` of each. They are whole days, which the store sums fastest. */
function periods() {
  const now = new Date();
  const days = (count) => isoDay(now - 1e3 * DAY_SECONDS * (count - 1));
  const month = (back) => isoDay(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back));
  return [
    ["Last 7 days", days(7), ""],
    ["Last hour", "1h", ""],
    ["Today", days(1), ""],
    ["Last 30 days", days(30), ""],
    ["This month", month(0), ""],
    ["Last month", month(1), month(0)],
    ["Last 13 months", month(12), ""],
  ];
}

function asked() {
  const query = question();
  if (!query.has("since") && !query.has("until")) query.set("since", periods()[0][1]);
  return query;
}

/** The query with further filters. Each replaces any that has its key, and null removes it. */
function filtered(query, where) {
  const found = new URLSearchParams(query);
  const kept = found.getAll("where").filter((text) => !(text.split("=")[0] in where));
  found.delete("where");
  const added = Object.entries(where).filter(([, value]) => value != null).map((pair) => pair.join("="));
  for (const text of [...kept, ...added]) found.append("where", text);
  return found;
}

async function request(path) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`${path}?${asked()}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    redirect: "error",
  }).catch(() => Promise.reject(new Error("qoemon does not answer.")));
  if (response.status === 401) sessionStorage.removeItem("token");
  if ([401, 403].includes(response.status)) byId("token-form").hidden = false;
  if (!response.ok) throw new Error(`qoemon says: ${(await response.text()).slice(0, 300)}`);
  return response;
}

async function showingTrouble(work) {
  try {
    await work();
    draw(byId("trouble"));
  } catch (error) {
    draw(byId("trouble"), html("p", { class: "notice" }, error.message));
  }
}

function drawQuestion(query) {
  const [since, until] = ["since", "until"].map((name) => query.get(name) ?? "");
  const choices = periods();
  const isChosen = (period) => period[1] === since && period[2] === until;
  if (!choices.some(isChosen)) choices.push([`${since || "The start"} to ${until || "now"}`, since, until]);
  byId("period").replaceChildren(...choices.map(([name, ...times]) => html("option", { value: times.join("/") }, name)));
  byId("period").selectedIndex = choices.findIndex(isChosen);
  draw(byId("filters"), query.getAll("where").map((text) =>
    html("a", { href: `#${filtered(question(), { [text.split("=")[0]]: null })}`, title: "Remove this filter" },
      wireText(text), " ×")));
}

async function refresh() {
  const hash = location.hash;
  drawQuestion(asked());
  byId("figures").replaceChildren();
  const answer = await (await request("api/insights/overview")).json();
  if (hash !== location.hash) return;
  byId("person-form").hidden = !answer.identities;
  byId("token-form").hidden = answer.identities || !answer.token;
  const ofCalls = new URLSearchParams(present([answer.since && `since=${answer.since}`, answer.until && `until=${answer.until}`]).join("&"));
  for (const text of question().getAll("where")) ofCalls.append("where", text);
  drawInsights(answer, {
    only: (where) => `#${filtered(question(), where)}`,
    calls: (where) => `./#${filtered(ofCalls, where)}`,
    call: (call) => `./#${new URLSearchParams({ call })}`,
  });
}

function onSubmit(id, act) {
  byId(`${id}-form`).addEventListener("submit", (event) => {
    event.preventDefault();
    const text = byId(id).value.trim();
    byId(id).value = "";
    act(text);
  });
}

onSubmit("person", (name) => (location.hash = filtered(question(), { participant: name || null })));
onSubmit("token", (token) => {
  sessionStorage.setItem("token", token.replace(/[^ -~]/g, "?"));
  showingTrouble(refresh);
});
byId("period").addEventListener("change", ({ target }) => {
  const query = question();
  const [since, until] = target.value.split("/");
  query.set("since", since);
  if (until) query.set("until", until);
  else query.delete("until");
  location.hash = query;
});
byId("report").addEventListener("click", () => showingTrouble(async () => {
  const href = URL.createObjectURL(await (await request("api/insights/report")).blob());
  html("a", { href, download: "call-quality.html" }).click();
}));
addEventListener("hashchange", () => showingTrouble(refresh));

document.title = "Insights · qoemon";
draw(byId("title"), html("a", { href: "./" }, "qoemon"), " insights");
draw(byId("status"), html("a", { href: "./" }, "Calls"));
byId("controls").hidden = false;
showingTrouble(refresh);
