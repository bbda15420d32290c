// How long each attempt at a round took, and who was at work in it when.

import { barChart, legend } from "./chart.js";
import { card, html, note, region } from "./dom.js";
import { byName, count, duration, plural } from "./format.js";

const MAX_LANES = 12;

export const busyTime = (site) => (site.spans ?? []).reduce((sum, [, begin, end]) => sum + end - begin, 0);
const title = (attempt) =>
  `Round ${count(attempt.sequence)}${attempt.attempt > 1 ? `, attempt ${attempt.attempt}` : ""}`;

function lanes(attempt) {
  const sites = Object.entries(attempt.sites).sort(
    ([a, first], [b, second]) => busyTime(second) - busyTime(first) || byName(a, b),
  );
  const shown = sites.slice(0, MAX_LANES);
  const tasks = [...new Set(shown.flatMap(([, site]) => (site.spans ?? []).map(([task]) => task)))];
  const tone = (task) => `tone-${tasks.indexOf(task) % 8}`;
  const share = (ms) => `${(100 * ms) / attempt.duration_ms}%`;
  const span = ([task, begin, end]) =>
    html("i", {
      class: tone(task),
      title: `${task}: ${duration(end - begin)}`,
      style: { left: share(begin), width: share(end - begin) },
    });
  const lane = ([name, site]) => [
    html("span", { class: "clip", title: name }, name),
    html("span", { class: "lane" }, (site.spans ?? []).map(span)),
    html(
      "span",
      { class: site.status === "ok" ? "number" : "number warn" },
      site.status === "ok" ? duration(busyTime(site)) : site.status.replaceAll("_", " "),
    ),
  ];
  const scale = html(
    "span",
    { class: "scale" },
    html("span", {}, "0"),
    "time in the round",
    html("span", {}, duration(attempt.duration_ms)),
  );
  return html(
    "figure",
    { id: "lanes" },
    html(
      "figcaption",
      {},
      `${title(attempt)}: ${sites.length > MAX_LANES ? `the slowest of ${plural(sites.length, "site")}` : "slowest site first"}`,
    ),
    attempt.result !== "ok" && html("p", { class: "warn" }, attempt.reason),
    html("div", { class: "lanes" }, shown.map(lane), html("span"), scale),
    legend(tasks.map((name) => ({ name, tone: tone(name) }))),
  );
}

export function timelineCard(redraw) {
  const body = region({ class: "pair" });
  let picked;
  const update = (_job, attempts, width) =>
    body.update([attempts.length, picked, width], () => {
      if (attempts.length === 0) return note("No round has ended yet.");
      const chosen = attempts[picked] ?? attempts.at(-1);
      const tone = (attempt) => (attempt.result !== "ok" ? "bad" : attempt === chosen ? "tone-0" : "quiet");
      const chart = barChart({
        key: "durations",
        width,
        label: "Duration of each attempt. Pick one to see its sites.",
        xLabel: "attempt",
        yLabel: "seconds",
        bars: attempts.map((attempt) => ({ value: attempt.duration_ms / 1000, tone: tone(attempt) })),
        describe: (place) => {
          const attempt = attempts[place - 1];
          return [
            html("b", {}, title(attempt)),
            html("div", {}, attempt.result, html("b", {}, duration(attempt.duration_ms))),
          ];
        },
        pick: (place) => {
          picked = place === attempts.length ? undefined : place - 1;
          redraw();
        },
      });
      return [chart, lanes(chosen)];
    });
  return { element: card("Timeline", body), update };
}
