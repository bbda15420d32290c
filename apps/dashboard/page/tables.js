// A job's failed rounds, its sites, and the classes of its best models.

import { card, html, region, table } from "./dom.js";
import { byName, count, duration, number, parseCsv, plural } from "./format.js";
import { busyTime } from "./timeline.js";

const MAX_FAILURES = 100;

function failures(attempts) {
  const failed = attempts.filter((attempt) => attempt.result !== "ok").reverse();
  const rows = failed
    .slice(0, MAX_FAILURES)
    .map((one) => [count(one.sequence), one.attempt, html("span", { class: "wrap" }, one.reason)]);
  return (
    failed.length > 0 &&
    card(plural(failed.length, "failed attempt"), table("Failed attempts", ["Round#", "Attempt#", "Reason"], rows))
  );
}

function sites(job, attempts) {
  const all = new Map();
  for (const attempt of attempts) {
    // One site's failure ends the attempt for the others too, through no fault of theirs.
    const cutShort = attempt.result !== "ok" && Object.values(attempt.sites).some((site) => site.cause);
    for (const [name, site] of Object.entries(attempt.sites)) {
      if (cutShort && site.status === "no_result") continue;
      const sum = all.get(name) ?? { name, results: 0, missed: 0, leftOut: 0, time: 0 };
      if (site.status === "ok")
        Object.assign(sum, { results: sum.results + 1, samples: site.samples, time: sum.time + busyTime(site) });
      else Object.assign(sum, { missed: sum.missed + 1, cause: site.cause ?? sum.cause });
      if (site.selected === false) sum.leftOut += 1;
      all.set(name, sum);
    }
  }
  const sums = [...all.values()].sort((a, b) => b.leftOut - a.leftOut || b.missed - a.missed || byName(a.name, b.name));
  const flagged = (n, usual = 0) => html("span", { class: n > usual && "warn" }, count(n));
  const spent = (site) => job.privacy[site.name];
  const budgets = (site) => Object.entries(spent(site)?.datasets ?? {}).filter(([, one]) => one.budget !== null);
  const columns = [
    ["Site", (site) => site.name],
    ["Samples#", (site) => count(site.samples ?? 0)],
    ["Results#", (site) => count(site.results)],
    ["Missed#", (site) => flagged(site.missed)],
    ["Mean time#", (site) => (site.results ? duration(site.time / site.results) : "–")],
    sums.some((site) => site.leftOut) && ["Left out by the rule#", (site) => flagged(site.leftOut, site.results / 2)],
    sums.some((site) => Number.isFinite(spent(site)?.epsilon)) && ["ε spent#", (site) => number(spent(site)?.epsilon)],
    sums.some((site) => spent(site)?.record) && ["ε for one record#", (site) => number(spent(site)?.record?.epsilon)],
    sums.some((site) => budgets(site).length) && [
      "ε of all jobs",
      (site) =>
        budgets(site)
          .map(([name, one]) => `${number(one.epsilon)} of ${number(one.budget)} on ${name}`)
          .join(", "),
    ],
    sums.some((site) => site.cause) && ["Last error", (site) => html("span", { class: "wrap" }, site.cause)],
  ].filter(Boolean);
  const rows = sums.map((site) => columns.map(([, cell]) => cell(site)));
  return (
    sums.length > 0 &&
    card(
      plural(sums.length, "site"),
      table(
        "Sites",
        columns.map(([heading]) => heading),
        rows,
      ),
    )
  );
}

function classes(job) {
  return Object.entries(job.tables).map(([split, text]) => {
    const [headings, ...rows] = parseCsv(text);
    const cells = rows.map(([name, ...values]) => [
      name,
      ...values.map((value, i) => (value ? Number(value).toFixed(headings[i + 1] === "support" ? 0 : 4) : "–")),
    ]);
    const marked = headings.map((heading, i) => (i > 0 ? `${heading}#` : heading));
    return card(
      `Best model on ${split}, from round ${job.best[split]?.round}`,
      table(`Best on ${split}`, marked, cells),
    );
  });
}

export function tableCards() {
  const element = region({ class: "stack" });
  const update = (job, attempts) =>
    element.update([attempts.length, job.best, job.privacy], () => [
      failures(attempts),
      sites(job, attempts),
      classes(job),
    ]);
  return { element, update };
}
