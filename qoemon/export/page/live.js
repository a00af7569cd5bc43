// The daemon as the view's source. Paths are relative, so that a proxy may add a prefix.

const PATIENCE_SECONDS = 10;
const BY_A_PROXY = "Something else answers in qoemon's place, such as a proxy's login page. Reload to sign in.";

async function request(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`${path}?${parameters(query)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(1e3 * PATIENCE_SECONDS),
    cache: "no-store",
    redirect: "manual",
  }).catch(() => null);
  if (!response || [502, 504].includes(response.status)) throw new Trouble("qoemon does not answer.");
  const type = response.headers.get("Content-Type") ?? "";
  if (response.type === "opaqueredirect" || (type.includes("html") && response.status < 500)) {
    throw new Trouble(BY_A_PROXY);
  }
  if (response.status === 401 && token) {
    signIn(null);
    askForToken("That token was refused.");
    return request(path, query);
  }
  if (response.ok || response.status === 404) return response;
  const said = type.startsWith("text/plain") && (await response.text()).slice(0, 300).trim();
  throw new Trouble(`qoemon answers with status ${response.status}${said ? `: ${said}` : ""}.`);
}

async function ask(path, query) {
  const response = await request(path, query);
  if (response.status === 404 && path.startsWith("api/calls/")) return null;
  return response.json().catch(() => Promise.reject(new Trouble(BY_A_PROXY)));
}

function signIn(token) {
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  draw(byId("names"), token ? "Hide names" : "Show names");
  if (token) byId("names").hidden = false;
  kept = {};
}

function askForToken(problem) {
  draw(byId("refused"), problem);
  if (!byId("sign-in").open) byId("sign-in").showModal();
}

const idPath = (id) => encodeURIComponent(id).replaceAll(".", "_");
let kept = {}; // the open stream's windows, so that a refresh asks only for newer ones
let hasToken = false; // whether the daemon has one

const source = {
  calls: (question) => ask("api/calls", question),
  streams: (q, grade) => ask("api/streams", { q, grade, limit: q || grade ? 200 : 0 }),
  call: (id) => ask(`api/calls/${idPath(id)}`),
  async windows({ call }, stream) {
    const path = `api/calls/${idPath(call)}/streams/${idPath(stream)}`;
    const earlier = kept.path === path ? kept.windows : [];
    const since = earlier.at(-1)?.time ?? 0;
    const answer = await ask(path, since ? { since } : {});
    kept = { path, windows: [...earlier, ...(answer?.windows ?? []).filter(({ time }) => time > since)] };
    return kept.windows;
  },
  async windowsWithin({ call }, streams, since, until) {
    return (await ask(`api/calls/${idPath(call)}/streams`, { stream: streams, since, until }))?.streams ?? {};
  },
  status({ time, identities, token, sources }) {
    hasToken = token;
    byId("names").hidden = !token || (identities && !sessionStorage.getItem("token"));
    return [
      Object.entries(sources).map(([name, up]) =>
        html("span", { class: `source ${up ? "good" : "poor"}`, title: "A way in" }, up ? name : `${name} is down`)),
      html("span", {}, `Updated ${clock(time)}`),
    ];
  },
  usualPeriod: "1h",
  whenEmpty: "No calls in this time. A call shows here a few seconds after its first packets.",
  whenMissing: "qoemon does not have this call. It may be too old, or on another gateway. If qoemon has just restarted and the call goes on, it will show here.",
  get whenHidden() {
    if (hasToken) return "Names and numbers are hidden until you give the operator token.";
    return ["Names and numbers are hidden, and cannot be searched for here. On qoemon's host, ", html("code", {}, "qoemon calls --participant NAME"), " finds a person."];
  },
};
const view = new View(source);

signIn(sessionStorage.getItem("token"));
byId("names").addEventListener("click", () => {
  if (!sessionStorage.getItem("token")) return askForToken();
  signIn(null);
  view.forget();
  view.refresh();
});
byId("cancel").addEventListener("click", () => byId("sign-in").close());
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header can hold nothing else, and fetch() would fail as if qoemon were down.
  signIn(byId("token").value.trim().replace(/[^ -~]/g, "?"));
  byId("token").value = "";
  byId("sign-in").close();
  view.refresh();
});

byId("csv").hidden = byId("insights").hidden = false;
byId("csv").addEventListener("click", async () => {
  const question = { ...questionOf(currentPlace(), source.usualPeriod), cursor: "", format: "csv" };
  const response = await request("api/calls", question).catch(() => view.refresh());
  if (!response) return;
  const href = URL.createObjectURL(await response.blob());
  html("a", { href, download: "calls.csv" }).click();
  URL.revokeObjectURL(href);
});

document.addEventListener("visibilitychange", () => document.hidden || view.refresh());

// Each wait starts after the last answer, so a slow daemon is never asked twice at once.
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, 1e3 * WINDOW_SECONDS));
  if (!document.hidden) await view.refresh().catch(reportError);
}
