// What both pages have around their content: the theme's button, and a loop that keeps them current.

const INTERVAL_MS = 1000;
export const byId = (id) => document.getElementById(id);

let wake = () => {};
export const refresh = () => wake();

function useTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  sessionStorage.theme = theme;
}

/** Calls `step` for ever, and shows what it throws. */
export async function keepCurrent(step) {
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
}
