// A site's own page, for its data steward.

import { ask } from "./api.js";
import { decisionButton } from "./decisions.js";
import { badge, bar, card, html, note, region, table } from "./dom.js";
import { bytes, count, number, plural } from "./format.js";
import { byId, keepCurrent, refresh } from "./frame.js";

const MOST_PAST_JOBS = 50;
const STATES = {
  approved: "It begins once enough sites have approved it and are free.",
  running: "This site takes part until the job ends, and again after any pause.",
  rejected: "You can still approve it, for as long as the job is open.",
};

const told = html("p", { id: "told", class: "notice good", role: "status", hidden: true });
function done(sentence) {
  Object.assign(told, { hidden: false, textContent: sentence });
  refresh();
}

const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const list = (items) =>
  html(
    "ul",
    { class: "plain" },
    items.map((item) => html("li", {}, item)),
  );
const facts = (rows) =>
  html(
    "dl",
    {},
    rows.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
const named = (patterns) => (patterns.includes("*") ? "" : patterns.join(", ") || "nobody");

function entry(job, ...children) {
  const asker = job.submitter && `Asked for by ${job.submitter}${job.org && ` of ${job.org}`}`;
  const origin = [asker, job.since && when(job.since), `job ${job.id}`].filter(Boolean).join(" · ");
  const head = html("div", {}, html("h3", {}, job.name || "A job that was not read", badge(job.state)), note(origin));
  return html("article", { class: "entry", "data-job": job.id }, head, children);
}

function terms({ id, request }) {
  const link = (path) => html("a", { href: `api/file?${new URLSearchParams({ id, path })}`, target: "_blank" }, path);
  const files = (paths) => html("span", { class: "files" }, paths.map(link));
  const code = request.code.files;
  return facts([
    ["Data that it reads", request.columns && (request.datasets.join(", ") || "It names none of your datasets.")],
    ["Columns", request.columns],
    ["What would leave", request.releases.length > 0 && list(request.releases)],
    [
      "Code of its own",
      code.length ? ["Have someone read it first.", files(code)] : "None. It uses only what is installed here.",
    ],
    ["Goes on from job", request.continues],
    [
      "Its settings",
      [files(["job.yml"]), request.changes.length > 0 && ["with these changes:", list(request.changes)]],
    ],
  ]);
}

function waitingEntry(job) {
  const { obstacle } = job.request;
  return entry(
    job,
    job.decisions.length > 0 &&
      html("p", { class: "notice" }, `It has changed, or its approval has ended. ${job.decisions.slice(-2).join(" ")}`),
    terms(job),
    obstacle && html("p", { class: "notice bad" }, `This site's settings do not let it run: ${obstacle}`),
    html(
      "div",
      { class: "actions" },
      ["approve", "reject"].map((action) => decisionButton(action, job, done)),
    ),
  );
}

function openEntry(job) {
  const action = { approved: "reject", running: "leave", rejected: "approve" }[job.state];
  return entry(
    job,
    job.decisions.length > 0 && html("p", {}, job.decisions.at(-1)),
    html("p", {}, STATES[job.state]),
    job.state === "running" &&
      job.request?.obstacle &&
      html(
        "p",
        { class: "notice bad" },
        `It still runs under the settings that it began with. To end that, leave it. Today's do not allow it: ${job.request.obstacle}`,
      ),
    job.request && html("details", {}, html("summary", {}, "What it asks for"), terms(job)),
    html("div", { class: "actions" }, decisionButton(action, job, done)),
  );
}

function datasetEntry({ name, open, submitters, orgs, releases, budget }) {
  const spent = budget && [
    html(
      "span",
      { class: "meter" },
      bar(budget.spent / budget.epsilon, "budget spent"),
      `${number(budget.left, 3)} of ${number(budget.epsilon, 3)} is left`,
    ),
    note("Each result with noise uses some of it (epsilon). When none is left, no job can train on this dataset."),
    budget.meaning && note(`The budget is for one record. ${budget.meaning}`),
  ];
  const rules = [
    ["Only for these people", named(submitters)],
    ["Only for these organisations", named(orgs)],
    ["What may leave", releases ? releases.join("; ") || "nothing" : "Any kind of result that the rules above allow."],
    ["Privacy budget", spent || "None is set."],
  ];
  return html("article", { class: "entry" }, html("h3", {}, name), open ? facts(rules) : note("No job may read it."));
}

function rulesOf({ manual, min_count, submitters, orgs, takes_code, sandbox, masks }) {
  const confined = sandbox ? "in a sandbox, with no network" : "with no sandbox, so it can read and send anything";
  return [
    manual ? "Each job waits for your approval." : "Jobs run without asking, if these rules allow them.",
    named(submitters) && `Jobs are taken only from: ${named(submitters)}.`,
    named(orgs) && `Jobs are taken only from these organisations: ${named(orgs)}.`,
    min_count > 1
      ? `No figure leaves that comes from fewer than ${min_count} rows${takes_code ? ", unless a job's own code makes it" : ""}.`
      : "A figure may come from a single row.",
    masks && "Results must be masked, so that the server sees only their sum over several sites.",
    takes_code ? `A job may bring code of its own, which runs ${confined}.` : "A job may bring no code of its own.",
  ].filter(Boolean);
}

function outflowEntry(job) {
  const row = (sent) => [
    html("span", { class: "wrap" }, sent.what),
    sent.datasets || "–",
    sent.rows ? count(sent.rows) : "–",
    count(sent.times),
    bytes(sent.bytes),
    when(sent.last),
  ];
  const headings = ["What", "Dataset", "From rows#", "Times#", "Size#", "Last sent"];
  return entry(
    job,
    job.ended_at && html("p", {}, `The site has taken no part since ${when(job.ended_at)}: ${job.ended_because}`),
    job.sent.length
      ? table(`What has left for ${job.id}`, headings, job.sent.map(row))
      : note("Nothing has left for it."),
  );
}

function outflow({ jobs, faults, records }) {
  const shown = jobs.filter((job) => job.state !== "waiting" || job.sent.length).toReversed();
  const whole = `The log has ${plural(records, "record")}, and no sign of an edit.`;
  const download = html(
    "a",
    { href: "api/audit.csv", download: "audit.csv", "data-key": "csv" },
    "Download every item as a spreadsheet (CSV)",
  );
  return [
    faults.map((fault) => html("p", { class: "notice bad" }, `The log is not whole, so more may have left. ${fault}`)),
    html("p", { class: "intro" }, "All of it went to the project's server. ", !faults.length && whole, " ", download),
    shown.slice(0, MOST_PAST_JOBS).map(outflowEntry),
    shown.length > MOST_PAST_JOBS &&
      note(`The download also has ${plural(shown.length - MOST_PAST_JOBS, "older job")}.`),
  ];
}

const [head, waiting, open, datasets, left] = ["head", "waiting", "open", "datasets", "left"].map((id) =>
  region({ id }),
);
const cards = [
  card("Waiting for your decision", waiting),
  card("Open jobs", open),
  card("Your rules and datasets", datasets),
  card("What has left", left),
];
document.querySelector("main").append(html("div", { class: "stack" }, head, told, cards));

await keepCurrent(async () => {
  const site = await (await ask("site")).json();
  byId("project").textContent = site.project;
  // What a job has sent changes all the time, and must not close what the steward is reading.
  const jobs = site.jobs.map(({ sent, ...rest }) => rest);
  const asking = jobs.filter((job) => job.state === "waiting");
  const going = jobs.filter((job) => job.state in STATES && (job.request || job.state === "running"));
  document.title = `${asking.length ? `(${asking.length}) ` : ""}${site.site} · Muster`;
  const away =
    "This site is not running, or cannot reach the server. Your decisions hold, and are passed on when it is back.";
  head.update([site.connected], () => [
    html("h1", {}, site.site),
    !site.connected && html("p", { class: "notice" }, away),
  ]);
  waiting.update([asking, site.policy.manual], () =>
    asking.length
      ? asking.map(waitingEntry)
      : note(site.policy.manual ? "No job is waiting." : "This site takes jobs without asking."),
  );
  open.update(going, () => (going.length ? going.map(openEntry) : note("No job is open here.")));
  datasets.update([site.policy, site.datasets], () => [
    html("div", { class: "intro" }, list(rulesOf(site.policy)), note("These are set in the file site.yml.")),
    site.datasets.map(datasetEntry),
  ]);
  left.update([site.jobs, site.faults, site.records], () => outflow(site));
});
