// The daemon as the view's source. Paths are relative, so that a proxy may add a prefix.

const HISTORY_SECONDS = 300;
const PATIENCE_SECONDS = 10;

async function ask(path) {
  const signal = AbortSignal.timeout(1e3 * PATIENCE_SECONDS);
  const response = await fetch(path, { signal, cache: "no-store" }).catch(() => null);
  if (!response) throw new Error("qoemon does not answer");
  if (response.status === 404 && path.includes("streams/")) return null;
  if (!response.ok) throw new Error(`qoemon answers with status ${response.status}`);
  return response.json();
}

const view = new View({
  list: (q, grade, limit) => ask(`api/streams?${new URLSearchParams({ q, grade, limit })}`),
  async stream(id) {
    const record = /^[\w-]+$/.test(id) ? await ask(`api/streams/${id}`) : null;
    return record && { record, history: record.history };
  },
  status: (list) => [
    Object.entries(list.sources).map(([name, up]) =>
      html("span", { class: `source ${up ? "good" : "poor"}` }, up ? name : `${name} is down`)),
    html("span", {}, `Updated ${clock(list.time)}`),
  ],
  // The axis grows with the oldest stream shown, so that a first minute is not a mere stub.
  span({ time, streams }) {
    const oldest = Math.min(...streams.map((record) => record.history.time[0]));
    return [Math.max(Math.min(oldest, time - 60), time - HISTORY_SECONDS - WINDOW_SECONDS), time];
  },
  whenEmpty: "No calls right now. A call shows here a few seconds after its first packets.",
  whenHidden: (id) => ["Whose is it? On qoemon's host, run ", html("code", {}, `qoemon whois ${id}`)],
});

let paused = false;
byId("pause").hidden = false;
byId("pause").addEventListener("click", (event) => {
  paused = !paused;
  event.target.textContent = paused ? "Resume" : "Pause";
  event.target.classList.toggle("fair", paused);
  if (!paused) view.refresh();
});
document.addEventListener("visibilitychange", () => paused || document.hidden || view.refresh());

// Each wait starts after the last answer, so a slow daemon is never asked twice at once.
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, 1e3 * WINDOW_SECONDS));
  if (!paused && !document.hidden) await view.refresh();
}
