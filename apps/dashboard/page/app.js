import { ask } from "./api.js";
import { byId, keepCurrent, refresh } from "./frame.js";
import { jobView } from "./job.js";
import { overviewView } from "./overview.js";

let view;
let shown;

async function step() {
  const overview = await (await ask("overview")).json();
  byId("project").textContent = overview.project;
  byId("who").textContent = overview.admin
    ? `${overview.admin.name} · ${overview.admin.role.replace("_", " ")}`
    : "result folder";
  const id = overview.admin ? (location.hash.match(/^#\/job\/(\w+)$/)?.[1] ?? "") : overview.jobs[0].id;
  if (id !== shown) {
    shown = id;
    view = id ? jobView(id, refresh) : overviewView();
    document.title = "Muster";
    document.querySelector("main").replaceChildren(view.element);
  }
  await view.update(overview);
}

await keepCurrent(step);
