import { ask } from "./api.js";
import { jobView } from "./job.js";
import { overviewView } from "./overview.js";

const INTERVAL_MS = 1000;
const byId = (id) => document.getElementById(id);

let view;
let shown;
let wake = () => {};
const refresh = () => wake();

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

function useTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  sessionStorage.theme = theme;
}

useTheme(sessionStorage.theme ?? "");
byId("theme").onclick = () => {
  const dark = sessionStorage.theme
    ? sessionStorage.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  useTheme(dark ? "light" : "dark");
};
for (const event of ["hashchange", "resize"]) addEventListener(event, refresh);

for (;;) {
  const turn = new Promise((resolve) => {
    wake = resolve;
  });
  const fault = await step().catch((error) => error.message);
  Object.assign(byId("offline"), { hidden: !fault, textContent: fault ?? "" });
  setTimeout(wake, INTERVAL_MS);
  await turn;
}
