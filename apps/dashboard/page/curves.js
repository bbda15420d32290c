// A job's metrics by round: for each split, and for each site.

import { lineChart } from "./chart.js";
import { card, chooser, html, note, region } from "./dom.js";
import { byName } from "./format.js";

/** More sites than there are tones are drawn as a median and a range. */
const TONES = 8;
const FIRST = ["accuracy", "auc", "iou_macro", "rmse", "test", "val", "train"];

function ordered(names) {
  const rank = (name) => (FIRST.includes(name) ? FIRST.indexOf(name) : FIRST.length);
  return [...new Set(names)].sort((a, b) => rank(a) - rank(b) || byName(a, b));
}

function curve(name, tone, rounds, read) {
  const points = rounds.map((round) => [round.sequence, read(round)]).filter(([, value]) => Number.isFinite(value));
  return { name, tone, points: new Map(points) };
}

function bySplit(job, rounds, groups, metric) {
  const name = (group) => (group !== "train" && job.averaged.includes(group) ? `${group} (averaged)` : group);
  return groups.map((group, i) =>
    curve(name(group), `tone-${i % TONES}`, rounds, (round) => round.metrics[group]?.[metric]),
  );
}

function bySite(rounds, sites, group, metric, singled) {
  const read = (site) => site?.metrics?.[group]?.[metric];
  const own = (site, tone) => curve(site, tone, rounds, (round) => read(round.sites[site]));
  if (sites.length <= TONES) return sites.map((site, i) => own(site, `tone-${i}`));
  const sorted = new Map(
    rounds.map((round) => [
      round,
      Object.values(round.sites)
        .map(read)
        .filter(Number.isFinite)
        .sort((a, b) => a - b),
    ]),
  );
  const quantile = (name, tone, share) =>
    curve(name, tone, rounds, (round) => sorted.get(round)[Math.round(share * (sorted.get(round).length - 1))]);
  return [
    quantile("highest", "faint", 1),
    quantile("median", "tone-0", 0.5),
    quantile("lowest", "faint", 0),
    own(singled, "tone-1"),
  ];
}

export function curvesCard(redraw) {
  const [metricChoice, groupChoice, siteChoice] = ["Metric", "Sites’ split", "Site"].map((label) =>
    chooser(label, redraw),
  );
  const charts = region({ class: "pair" });
  const update = (job, attempts, width) => {
    const rounds = attempts.filter((attempt) => attempt.result === "ok");
    const groups = ordered(Object.keys(job.metrics));
    const metrics = ordered(Object.values(job.metrics).flatMap(Object.keys));
    const metric = metricChoice.choose(metrics.filter((name) => name !== "loss"));
    const group = groupChoice.choose(groups.filter((name) => !name.includes("@")));
    const sites = [...new Set(rounds.flatMap((round) => Object.keys(round.sites)))].sort(byName);
    const singled = siteChoice.choose(sites.length > TONES ? sites : []);
    const best = job.best[group]?.round;
    charts.update([rounds.length, groups, metric, group, singled, best, width], () => {
      const plots = ["loss", metric].filter(Boolean).flatMap((name) => [
        {
          key: `splits ${name}`,
          label: `${name} by split`,
          yLabel: name,
          best,
          series: bySplit(job, rounds, groups, name),
        },
        {
          key: `sites ${name}`,
          label: `${group} ${name} by site`,
          yLabel: name,
          series: bySite(rounds, sites, group, name, singled),
        },
      ]);
      for (const plot of plots) plot.series = plot.series.filter((one) => one.points.size > 0);
      const drawn = plots.filter((plot) => plot.series.length > 0).map((plot) => lineChart({ ...plot, width }));
      return drawn.length ? drawn : note("No round has reported a metric.");
    });
  };
  return {
    element: card("Curves", html("div", { class: "controls" }, metricChoice, groupChoice, siteChoice), charts),
    update,
  };
}
