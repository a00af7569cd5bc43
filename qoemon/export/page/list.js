// The table of streams, and the counts above it.

const LEAST_LISTED_COST = 0.15;

const cell = (name, first, second) =>
  html("td", { class: name }, html("div", {}, first), html("div", { class: "minor" }, second));

function whoOf({ identity }) {
  const path = identity?.sender && `${identity.sender} → ${identity.receiver ?? "?"}`;
  return identity?.name || identity?.cname || path || null;
}

function streamCell(record) {
  const direction = { uplink: "↑ uplink", downlink: "↓ downlink" }[record.direction];
  const facts = joined(direction ?? record.source, record.seconds && duration(record.seconds));
  const who = whoOf(record);
  const name = html("button", { class: "id", "data-key": record.stream }, record.stream);
  if (!who) return cell("stream", name, facts);
  return cell("stream", [name, html("span", { class: "minor" }, ` ${facts}`)], wireText(who));
}

function whyCell(record) {
  const costs = costsOf(record, LEAST_LISTED_COST).slice(0, 2);
  const causes = costs.map(([cause, cost], place) => [
    place > 0 && ", ",
    `${cause} `,
    html("span", { class: "cost" }, `−${cost.toFixed(1)}`),
  ]);
  const plain = record.mos == null ? `no score: ${record.reason}` : record.reason;
  const lacksPicture = record.frame_mos == null && record.picture_status;
  const worsePicture = record.frame_mos != null && record.frame_mos < Math.min(record.mos, POOR_BELOW);
  const onlyPicture = worsePicture && gradeOf(record.mos) !== "poor";
  const first = onlyPicture ? "poor picture" : costs.length ? causes : plain;
  return cell("why", html("span", { title: onlyPicture ? null : REASONS[record.reason] }, first), [
    marksOf(record).map(markTag),
    joined(
      record.lowest_mos && `lowest MOS ${scoreText(record.lowest_mos)}`,
      lacksPicture && `picture: ${record.picture_status}`,
    ),
  ]);
}

function trackCell(track) {
  if (!track) return cell("track none", "–");
  const loss = percent(lossRatio(track));
  const size = track.height && `${track.height}p`;
  return cell("track", joined(loss && `${loss} lost`, bitrate(track.bitrate)) || "–",
    joined(track.codec, size, frameRate(track.frame_rate)));
}

function streamRow(record, span, isChosen, choose) {
  return html(
    "tr",
    { "aria-current": isChosen || null, click: () => choose(record.stream) },
    streamCell(record),
    html("td", { class: "score" }, scoreBadge(record.mos)),
    html("td", { class: "score" }, scoreBadge(record.frame_mos, record.picture_status)),
    html("td", { class: "trend" }, sparkline(record.history, span)),
    whyCell(record),
    trackCell(record.video),
    trackCell(record.audio),
  );
}

function gradeButtons(counts, chosen, choose) {
  return Object.entries(GRADE_NAMES).map(([grade, name]) =>
    html(
      "button",
      {
        class: counts[grade] ? grade : "unscored",
        title: GRADE_RANGES[grade],
        "data-key": grade,
        "aria-pressed": grade === chosen,
        click: () => choose(grade === chosen ? "" : grade),
      },
      html("b", {}, whole(counts[grade])),
      ` ${name}`,
    ));
}

function countText({ total, matching, streams }, whenEmpty) {
  if (!total) return whenEmpty;
  if (!matching) return `No match among ${plural(total, "stream")}.`;
  const among = matching < total ? `${whole(matching)} of ` : "";
  const all = `${among}${plural(total, "stream")}`;
  return streams.length < matching
    ? `${all}; the worst ${streams.length} are shown. Filter to find another.`
    : `${all}, worst first.`;
}
