import { html, svg } from "./dom.js";
import { count, number } from "./format.js";

const HEIGHT = 240;
const MARGIN = { left: 62, right: 14, top: 12, bottom: 40 };

/** About `wanted` round values that span the range. */
export function ticks(low, high, wanted, least = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / wanted, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length }, (_, i) => (first + i) * step);
}

const extent = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

/** Where the pointer or the keyboard last was in each chart, so that a redraw keeps its readout. */
const cursors = new Map();

function frame({ key, width, label, xLabel, yLabel, xRange, yRange }) {
  const levels = ticks(...yRange, 4);
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = (value) => left + ((right - left) * (value - xRange[0])) / (xRange[1] - xRange[0]);
  const y = (value) => bottom - ((bottom - MARGIN.top) * (value - levels[0])) / (levels.at(-1) - levels[0]);
  const marks = ticks(...xRange, Math.max(width / 80, 2), 1).filter((at) => at >= xRange[0] && at <= xRange[1]);
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${HEIGHT}`,
      role: "img",
      tabindex: 0,
      "data-key": key,
      "aria-label": `${label}. Arrow keys read its values.`,
    },
    levels.map((level) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, number(level, 7)),
    ]),
    marks.map((at) => svg("text", { x: x(at), y: bottom + 17, "text-anchor": "middle" }, count(at))),
    svg("text", { class: "axis", x: (left + right) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, xLabel),
    svg(
      "text",
      { class: "axis", transform: `translate(11 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" },
      yLabel,
    ),
  );
  return { key, width, picture, x, y };
}

/** Adds a cursor over `stops`, which shows what `describe` gives, and tells `pick` of a click or a key. */
function withReadout({ key, width, picture, x }, stops, describe, pick) {
  const rule = svg("line", { class: "cursor", y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom });
  const tip = html("div", { class: "tip", role: "status" });
  const show = (index) => {
    cursors.set(key, index);
    tip.hidden = !(index in stops);
    rule.style.display = tip.hidden ? "none" : "";
    if (tip.hidden) return;
    const at = x(stops[index]);
    for (const end of ["x1", "x2"]) rule.setAttribute(end, at);
    tip.replaceChildren(...describe(stops[index]));
    Object.assign(
      tip.style,
      at > width / 2 ? { left: "", right: `${width - at + 10}px` } : { left: `${at + 10}px`, right: "" },
    );
  };
  const nearest = (event) => {
    const box = picture.getBoundingClientRect();
    const distance = (stop) => Math.abs(x(stop) - ((event.clientX - box.left) * width) / box.width);
    return stops.reduce((best, stop, i) => (distance(stop) < distance(stops[best]) ? i : best), 0);
  };
  picture.append(rule);
  picture.onpointermove = (event) => show(nearest(event));
  picture.onclick = (event) => pick?.(stops[nearest(event)]);
  picture.onpointerleave = () => show();
  picture.onkeydown = (event) => {
    if (event.key === "Tab" || event.key === "Escape") return show();
    const now = cursors.get(key) ?? stops.length;
    const next = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: stops.length }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    show(Math.max(0, Math.min(next, stops.length - 1)));
    pick?.(stops[cursors.get(key)]);
  };
  show(cursors.get(key));
  return html("div", { class: "chart" }, picture, tip);
}

export const swatch = (tone) => html("i", { class: `swatch ${tone}` });
export const legend = (entries) =>
  html(
    "p",
    { class: "legend" },
    entries.map(({ name, tone }) => html("span", {}, swatch(tone), name)),
  );

/** Each of `series` has a `name`, a `tone`, and `points`, a Map from round to value. `best` marks a round. */
export function lineChart({ series, best, ...options }) {
  const rounds = [...new Set(series.flatMap((one) => [...one.points.keys()]))].sort((a, b) => a - b);
  const values = series.flatMap((one) => [...one.points.values()]);
  const xRange = [rounds[0], Math.max(rounds.at(-1), rounds[0] + 1)];
  const plot = frame({ ...options, xLabel: "round", xRange, yRange: extent(values) });
  const { picture, x, y } = plot;
  if (best >= xRange[0] && best <= xRange[1]) {
    const late = x(best) > options.width - 70;
    picture.append(
      svg("line", { class: "best", x1: x(best), x2: x(best), y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom }),
      svg("text", { x: x(best) + (late ? -5 : 5), y: HEIGHT / 2, "text-anchor": late ? "end" : "start" }, "best"),
    );
  }
  for (const { name, tone, points } of series) {
    const places = [...points].map(([round, value]) => [x(round).toFixed(1), y(value).toFixed(1)]);
    const dots = places.length <= 40 && places.map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 }));
    const line = svg("polyline", { points: places.join(" ") });
    picture.append(svg("g", { class: `curve ${tone}`, "data-name": name, "data-points": points.size }, line, dots));
  }
  const describe = (round) => [
    html("b", {}, `Round ${count(round)}`),
    ...series
      .filter((one) => one.points.has(round))
      .map((one) => html("div", {}, swatch(one.tone), one.name, html("b", {}, number(one.points.get(round))))),
  ];
  return html("figure", {}, html("figcaption", {}, options.label), withReadout(plot, rounds, describe), legend(series));
}

/** Each of `bars` has a `value` and a `tone`. They are numbered from 1. */
export function barChart({ bars, describe, pick, ...options }) {
  const plot = frame({
    ...options,
    xRange: [0.5, bars.length + 0.5],
    yRange: [0, extent(bars.map((one) => one.value))[1]],
  });
  const { picture, x, y } = plot;
  const width = Math.max(1, Math.min((x(1) - x(0)) * 0.75, 28));
  let drawn = { at: -1 };
  for (const [i, { value, tone }] of bars.entries()) {
    const at = Math.round(x(i + 1));
    // Of many bars in one pixel, only those that can be seen are drawn.
    if (at === drawn.at && value <= drawn.value && tone === drawn.tone) continue;
    drawn = { at, value, tone };
    const height = Math.max(y(0) - y(value), 2);
    picture.append(svg("rect", { class: tone, x: x(i + 1) - width / 2, width, y: y(0) - height, height, rx: 1.5 }));
  }
  const stops = bars.map((_, i) => i + 1);
  return html("figure", {}, html("figcaption", {}, options.label), withReadout(plot, stops, describe, pick));
}
