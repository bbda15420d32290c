// One job: its state and controls, above its results or the operator's curves, timeline and tables.

import { ask } from "./api.js";
import { curvesCard } from "./curves.js";
import { badge, bar, html, region } from "./dom.js";
import { bytes, count, duration, number, plural } from "./format.js";
import { resultsView } from "./results.js";
import { tableCards } from "./tables.js";
import { timelineCard } from "./timeline.js";

const tile = (label, value, more) =>
  html(
    "div",
    { class: "card tile" },
    html("small", {}, label),
    html("b", {}, value),
    html("span", { class: "muted" }, more),
  );

function tiles(job, attempts) {
  const total = (read) => attempts.reduce((sum, attempt) => sum + read(attempt), 0);
  const [down, up] = ["down", "up"].map((way) => total((attempt) => attempt.bytes[way]));
  const saved = total((attempt) => attempt.bytes.saved.down + attempt.bytes.saved.up);
  const highest = (title, all) =>
    all
      .filter((one) => Number.isFinite(one?.epsilon))
      .sort((a, b) => b.epsilon - a.epsilon)
      .slice(0, 1)
      .map((one) =>
        tile(title, `ε ${number(one.epsilon)}`, `highest of any site, δ\u00a0${one.delta.toExponential()}`),
      );
  const spent = Object.values(job.privacy);
  const headline = (metrics) =>
    ["accuracy", "auc", "iou_macro", "rmse", "loss", ...Object.keys(metrics)].find((name) =>
      Number.isFinite(metrics[name]),
    );
  return [
    tile(
      "Rounds",
      job.rounds ? `${count(job.round)} of ${count(job.rounds)}` : count(job.round),
      job.rounds && bar(job.round / job.rounds, "rounds"),
    ),
    Object.entries(job.best).map(([split, { round, metrics }]) =>
      tile(`Best on ${split}`, number(metrics[headline(metrics)]), `${headline(metrics)}, round ${count(round)}`),
    ),
    tile("Time in rounds", duration(total((attempt) => attempt.duration_ms)), plural(attempts.length, "attempt")),
    tile(
      "Traffic",
      bytes(down + up),
      `${bytes(down)} down, ${bytes(up)} up${saved > 0 ? `, ${bytes(saved)} saved` : ""}`,
    ),
    highest("Privacy spent", spent),
    highest(
      "Spent for one record",
      spent.map((site) => site.record),
    ),
  ];
}

function phase(job) {
  if (job.state !== "running") return job.reason;
  return `Round ${count(job.round + 1)}: ${job.reason.replace(/ in round \d+$/, "") || "at the server"}`;
}

function confirmAbort(job, abort) {
  const dialog = document.querySelector("dialog");
  dialog.querySelector("h2").textContent = `Abort ${job.name}?`;
  dialog.querySelector("#keep").onclick = () => dialog.close();
  dialog.querySelector("#confirm").onclick = () => {
    dialog.close();
    abort();
  };
  dialog.showModal();
}

export function jobView(id, refresh) {
  const attempts = [];
  let job;
  let admin;
  const [head, summary] = [region({ class: "head" }), region({ class: "tiles" })];
  const waiting = html("p", { id: "phase", class: "muted wrap" });
  const refusal = html("p", { id: "refusal", class: "notice bad", role: "alert", hidden: true });
  const cards = [curvesCard, timelineCard, tableCards].map((make) => make(() => draw()));
  const results = resultsView(id);
  const rounds = html(
    "div",
    { class: "stack" },
    summary,
    cards.map((one) => one.element),
  );
  let view;
  const tab = (name, label) =>
    html(
      "button",
      {
        type: "button",
        id: `show-${name}`,
        onclick: () => {
          view = name;
          draw(true);
        },
      },
      label,
    );
  const tabs = html("div", { class: "tabs" }, tab("results", "Results"), tab("rounds", "Rounds and sites"));
  const element = html(
    "div",
    { class: "stack" },
    html("div", {}, head, waiting),
    refusal,
    tabs,
    results.element,
    rounds,
  );

  const attempt = (work) => async () => {
    refusal.hidden = true;
    await work().catch((error) => Object.assign(refusal, { hidden: false, textContent: error.message }));
    refresh();
  };
  const act = (action) => attempt(() => ask(action, { id }, "POST"));
  const download = attempt(async () => {
    const href = URL.createObjectURL(await (await ask("download", { id })).blob());
    html("a", { href, download: `${id}.zip` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });

  function controls() {
    if (!admin) return [];
    const viewer = admin.role === "member";
    const button = (label, key, onclick, tone) =>
      html(
        "button",
        {
          type: "button",
          id: label.toLowerCase(),
          "data-key": key,
          class: tone,
          onclick,
          disabled: viewer,
          title: viewer && "A member can only view",
        },
        label,
      );
    const open = ["queued", "running", "paused"].includes(job.state);
    return [
      open &&
        (job.state === "paused" ? button("Resume", "hold", act("resume")) : button("Pause", "hold", act("pause"))),
      open && button("Abort", "abort", () => confirmAbort(job, act("abort")), "danger"),
      button("Download", "download", download),
    ];
  }

  function draw(chosen = false) {
    // A member may not download, and so gets no results.
    view ??= !admin || (job.state === "completed" && admin.role !== "member") ? "results" : "rounds";
    document.title = `${job.name} · Muster`;
    head.update([job.name, job.state, job.warnings, view], () => [
      html(
        "div",
        {},
        html("p", { class: "muted" }, admin && [html("a", { href: "#/", "data-key": "back" }, "All jobs"), " / "], id),
        html("h1", {}, job.name, badge(job.state)),
      ),
      html("div", { class: "actions" }, controls()),
      view === "rounds" && job.warnings.map((warning) => html("p", { class: "notice" }, warning)),
    ]);
    waiting.textContent = waiting.title = phase(job);
    // It changes every second, and must not move the page.
    waiting.classList.toggle("steady", job.state === "running");
    for (const button of tabs.children) button.setAttribute("aria-pressed", button.id === `show-${view}`);
    results.element.hidden = view !== "results";
    rounds.hidden = view !== "rounds";
    if (rounds.hidden) return results.update(job, chosen && job.state === "running");
    summary.update([attempts.length, job.round, job.rounds, job.privacy, job.best], () => tiles(job, attempts));
    const columns = getComputedStyle(element.querySelector(".pair")).gridTemplateColumns;
    for (const one of cards) one.update(job, attempts, Math.floor(Number.parseFloat(columns)));
  }

  async function update(overview) {
    admin = overview.admin;
    let last;
    // A long history comes in pages.
    do {
      job = await (await ask("job", { id, seen: attempts.length })).json();
      last ??= job.round;
      for (const one of job.attempts) attempts.push(one);
    } while (job.attempts.length > 0 && (job.more || attempts.at(-1).sequence < last));
    if (element.isConnected) draw();
  }
  return { element, update };
}
