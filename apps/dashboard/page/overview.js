// The list of jobs, and the tree of servers, edges and sites.

import { badge, bar, card, html, note, region, table } from "./dom.js";
import { byName, count, number, plural } from "./format.js";

/** A larger group shows a cell for each site, and rows only for those that need a look. */
const MAX_ROWS = 12;

function jobRow(job) {
  return [
    html("a", { href: `#/job/${job.id}`, "data-key": job.id }, job.name),
    badge(job.state),
    html(
      "span",
      { class: "meter" },
      bar(job.round / job.rounds, "rounds"),
      `${count(job.round)} / ${count(job.rounds)}`,
    ),
    job.submitter,
    new Date(job.submitted).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    html("span", { class: "muted clip" }, job.reason),
  ];
}

function siteRow(site) {
  const task = site.task && [
    bar(site.task.progress, "progress"),
    `${site.task.task} ${Math.round(100 * site.task.progress)}%`,
  ];
  const online = site.state === "online";
  return html(
    "li",
    { class: "node", "data-site": site.name },
    html("span", { class: "name" }, site.name, html("small", {}, site.org)),
    badge(site.state),
    html("span", { class: "muted" }, online && `load ${number(Math.round(100 * site.load) / 100)}`),
    html("span", { class: "meter" }, task ?? (online && html("span", { class: "muted" }, "idle"))),
  );
}

function crowd(sites) {
  const toneOf = (site) => (site.state !== "online" ? "bad" : site.task ? "tone-0" : "quiet");
  const cell = (site) => html("i", { class: toneOf(site), title: `${site.name}: ${site.task?.task ?? site.state}` });
  const [away, busy] = ["bad", "tone-0"].map((tone) => sites.filter((site) => toneOf(site) === tone));
  const summary = `${plural(sites.length, "site")}: ${count(busy.length)} at work, ${count(sites.length - busy.length - away.length)} idle, ${count(away.length)} away`;
  return [
    html("li", {}, note(summary), html("div", { class: "cells" }, sites.map(cell))),
    away.slice(0, MAX_ROWS).map(siteRow),
  ];
}

function branch(name, kind, state, members, all) {
  const sites = members.filter((one) => one.role === "site");
  const edges = members.filter((one) => one.role === "edge");
  const below = (edge) => all.filter((one) => one.via === edge.name);
  return html(
    "li",
    {},
    html("div", { class: "node hub" }, html("span", { class: "name" }, name, html("small", {}, kind)), badge(state)),
    html(
      "ul",
      {},
      edges.map((edge) =>
        branch(edge.name, `edge, load ${number(Math.round(100 * edge.load) / 100)}`, edge.state, below(edge), all),
      ),
      sites.length > MAX_ROWS ? crowd(sites) : sites.map(siteRow),
    ),
  );
}

function tree({ servers, sites, jobs }, wanted) {
  const tasks = new Map(jobs.flatMap((job) => Object.entries(job.tasks)));
  const all = sites
    .filter((one) => one.role === "edge" || one.name.toLowerCase().includes(wanted))
    .map((one) => ({ ...one, task: tasks.get(one.name) }))
    .sort((a, b) => byName(a.name, b.name));
  const edges = new Set(all.map((one) => one.name));
  const leader = servers.find((server) => server.role === "leader").name;
  const roots = (server) => all.filter((one) => !edges.has(one.via) && (one.server || leader) === server.name);
  const kind = (server) =>
    servers.length > 1 && server.role !== "none" ? `${server.role}, ${server.address}` : server.address;
  return html(
    "ul",
    { class: "tree" },
    servers.map((server) => branch(server.name, kind(server), server.state, roots(server), all)),
  );
}

export function overviewView() {
  const [jobs, federation] = [region(), region()];
  let last;
  const search = html("input", {
    type: "search",
    placeholder: "Find a site",
    "aria-label": "Find a site",
    oninput: () => update(last),
  });
  const update = (overview) => {
    last = overview;
    const rows = overview.jobs.toReversed();
    jobs.update(rows, () =>
      rows.length
        ? table("Jobs", ["Name", "State", "Rounds", "By", "Submitted", "Note"], rows.map(jobRow))
        : note("There are no jobs yet. Submit one with muster job submit."),
    );
    const states = [...overview.servers, ...overview.sites].map(({ last_heard_s, ...rest }) => rest);
    federation.update([states, rows, search.value], () => tree(overview, search.value.trim().toLowerCase()));
  };
  return {
    element: html(
      "div",
      { class: "stack" },
      card("Jobs", jobs),
      card("Federation", html("div", { class: "controls" }, search), federation),
    ),
    update,
  };
}
