// Draws an answer of /api/insights/overview. `links` gives addresses, and in a report none.

const DAY_SECONDS = 86400;
const KEY_NAMES = { os: "Operating system", outcome: "Outcome" };
const MEANING =
  "Each 5 seconds that a person received are scored from 1 to 5, by their worst stream. From 3.5 is" +
  " good, and under 2.5 is poor. Stars are what people themselves gave. Days are in UTC.";

const dayText = (day) =>
  new Date(day).toLocaleDateString("en-GB", { timeZone: "UTC", weekday: "short", day: "numeric", month: "short", year: "numeric" });
const linked = (href, children, attributes = {}) => html(href ? "a" : "span", { ...attributes, href }, children);
const shownAs = (value) => value ?? "–";

function card(id, title, ...children) {
  return html("section", { id, class: "card" }, html("h3", {}, title), children);
}

function tableOf(head, lines) {
  const row = (tag) => (cells) => html("tr", {}, cells.map((cell) => html(tag, {}, shownAs(cell))));
  const table = html("table", {}, html("thead", {}, row("th")(head)), html("tbody", {}, lines.map(row("td"))));
  return html("div", { class: "scroll", tabindex: 0 }, table);
}

function totalsCard(total, links) {
  const tile = (label, value, where) => linked(where && links.calls(where), [html("b", {}, shownAs(value)), minor(label)]);
  return html("section", { id: "totals", class: "card" },
    tile("calls", whole(total.calls), {}),
    tile("minutes received", whole(total.scored_seconds / 60)),
    tile("of them good", percent(total.good_ratio)),
    tile("of them poor", percent(total.poor_ratio), total.poor_seconds > 0 && {}),
    tile("failed joins", whole(total.failed_joins), total.failed_joins > 0 && { outcome: "failed" }),
    total.one_way_joins > 0 && tile("one-way calls", whole(total.one_way_joins), { outcome: "one way" }),
    total.no_media_joins > 0 && tile("with no media", whole(total.no_media_joins), { outcome: "no media" }),
    total.ratings > 0 && tile(`stars, from ${plural(total.ratings, "rating")}`, total.mean_rating.toFixed(1)));
}

function standoutsCard(standouts, links) {
  const one = ({ text, where, calls }) =>
    html("div", { class: "standout" },
      html("p", {}, wireText(text)),
      html("p", {}, joined(
        linked(links.calls(where), plural(calls, "call")),
        links.only(where) && linked(links.only(where), "Show only these people"))));
  const calm = html("p", { class: "calm" }, "Nothing stands out by more than chance would explain.");
  return card("standouts", "What stands out", standouts.length ? standouts.map(one) : calm);
}

function trendCard(days, links) {
  const byDay = new Map(days.map((line) => [line.value, line]));
  const highest = Math.max(...days.map((line) => line.poor_ratio ?? 0));
  const bars = [];
  for (let time = Date.parse(days[0].value); time <= Date.parse(days.at(-1).value); time += 1e3 * DAY_SECONDS) {
    const day = new Date(time).toISOString().slice(0, 10);
    const line = byDay.get(day);
    const label = line && `${dayText(day)}: ${percent(line.poor_ratio ?? 0)} poor, ${plural(line.calls, "call")}, ${plural(line.failed_joins, "failed join")}`;
    const bar = html("i");
    bar.style.height = `${highest && (100 * (line?.poor_ratio ?? 0)) / highest}%`;
    bars.push(html("li", {}, line && linked(links.calls({ day }), bar, { title: label, "aria-label": label })));
  }
  return card("trend", "Share of minutes that were poor, by day", html("ol", {}, bars),
    html("p", { class: "minor" },
      minor(dayText(days[0].value)), minor(`The highest bar is ${percent(highest)}.`), minor(dayText(days.at(-1).value))));
}

function groupCard(key, lines, count, links) {
  const row = (line) => {
    const where = { [key]: line.value };
    return [
      linked(links.only(where), wireText(line.value)),
      linked(links.calls(where), whole(line.calls)),
      whole(line.scored_seconds / 60),
      percent(line.good_ratio),
      linked(line.poor_seconds ? links.calls(where) : null, shownAs(percent(line.poor_ratio))),
      linked(line.failed_joins ? links.calls({ ...where, outcome: "failed" }) : null, whole(line.failed_joins)),
      line.mean_rating?.toFixed(1),
    ];
  };
  return card(`by-${key}`, KEY_NAMES[key] ?? key,
    tableOf(["", "Calls", "Minutes", "Good", "Poor", "Failed joins", "Stars"], lines.map(row)),
    count > lines.length && html("p", { class: "foot" }, `These are the worst ${lines.length} of ${whole(count)}.`));
}

function personCard(calls, links) {
  const row = (it) => [
    linked(links.call(it.call), dateAndClock(it.start_time)),
    it.outcome === "connected" ? duration(it.end_time - it.start_time) : it.outcome,
    scoreText(it.mean_mos),
    it.rating,
    duration(it.poor_seconds),
    duration(it.blamed_seconds),
    wireText(it.browser),
    wireText(it.network),
  ];
  const head = ["Call", "Length", "Score", "Stars", "Poor", "Their link's fault", "Browser", "Network"];
  return card("person-calls", "Their calls", tableOf(head, calls.map(row)));
}

function drawInsights(answer, links) {
  const { total, standouts, days, groups, value_counts: counts, person_calls: own, notes, notices = [] } = answer;
  draw(byId("notices"), [...notices, ...notes].map((text) => html("p", { class: "notice" }, text)));
  const says = ([, lines]) => lines.some((line) => line.value !== "unknown");
  // Not draw(), since the page's policy forbids copying a style attribute.
  byId("figures").replaceChildren(...present(!total.participants
    ? [html("p", { class: "card calm" }, "History has no calls that match.")]
    : [
      totalsCard(total, links),
      own ? personCard(own, links) : standoutsCard(standouts, links),
      trendCard(days, links),
      html("div", { id: "groups" },
        Object.entries(groups).filter(says).map(([key, lines]) => groupCard(key, lines, counts[key], links))),
      html("p", { id: "meaning", class: "minor" }, MEANING),
    ]));
}
