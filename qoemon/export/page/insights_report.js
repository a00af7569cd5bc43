// The figures are in the page, and nothing leads back to the daemon.

const whose = Object.entries(EMBEDDED.where).map(([key, value]) => `${key} ${spelled(value)}`).join(", ");
document.title = whose ? `Call quality for ${whose}` : "Call quality";
draw(byId("title"), document.title);
const reported = EMBEDDED.days.map((line) => dayText(line.value));
draw(byId("status"), reported.length > 0 && `${reported[0]} to ${reported.at(-1)}`);
drawInsights(EMBEDDED, { only: () => null, calls: () => null, call: () => null });
