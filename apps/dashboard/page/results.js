// A job's results: the report that `muster report` writes, as it stands.

import { ask } from "./api.js";
import { html, note } from "./dom.js";

export function resultsView(id) {
  const element = html("article", { class: "report", id: "results" });
  let loadedFor;

  /** Each fetch is a download that the server audits, so a running job's results are not fetched round by round. */
  async function update(job, anew) {
    if (loadedFor === job.state && !anew) return;
    loadedFor = job.state;
    element.replaceChildren(note("Fetching the results…"));
    try {
      // This is the page's only markup that is parsed. `muster dashboard` has written it, and has escaped all text.
      const text = await (await ask("results", { id })).text();
      element.replaceChildren(...new DOMParser().parseFromString(text, "text/html").body.childNodes);
    } catch (error) {
      element.replaceChildren(note(`The results cannot be shown: ${error.message}`));
    }
  }
  return { element, update };
}
