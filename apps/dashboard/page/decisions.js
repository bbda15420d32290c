// The dialog in which a site's steward approves, rejects or leaves a job.

import { ask } from "./api.js";
import { html } from "./dom.js";
import { byId } from "./frame.js";

const TOLD = "Reason, which the person who asked will see (optional)";
const CHOICES = {
  approve: {
    label: "Approve",
    style: "primary",
    meaning: "The job may then read the data that it names, and send what is listed. You can leave it at any time.",
    reason: "Note for your records, such as an ethics reference (optional)",
  },
  reject: { label: "Reject", style: "danger", meaning: "The job will not run here in this form.", reason: TOLD },
  leave: {
    label: "Leave",
    style: "danger",
    meaning: "Nothing more leaves for this job. What has left stays in its result. You cannot join it again.",
    reason: TOLD,
  },
};

function open(action, job, done) {
  const { label, style, meaning, reason } = CHOICES[action];
  const dialog = document.querySelector("dialog");
  byId("question").textContent = `${label} “${job.name || job.id}”?`;
  byId("meaning").textContent = meaning;
  byId("reason-label").textContent = reason;
  byId("until-field").hidden = action !== "approve";
  byId("refusal").hidden = true;
  for (const id of ["reason", "until"]) byId(id).value = "";
  Object.assign(byId("confirm"), { textContent: `${label} the job`, className: style });
  byId("keep").onclick = () => dialog.close();
  byId("confirm").onclick = async () => {
    // The digest is that of the request as it was shown, so a job that has changed since is not approved unseen.
    const decision = { id: job.id, digest: job.request?.digest ?? "", reason: byId("reason").value };
    try {
      if (byId("until").validity.badInput)
        throw new Error("The last day is not a whole date. Complete it, or clear it.");
      const reply = await ask(action, { ...decision, until: byId("until").value }, "POST");
      dialog.close();
      done((await reply.json()).done);
    } catch (error) {
      Object.assign(byId("refusal"), { hidden: false, textContent: error.message });
    }
  };
  dialog.showModal();
}

/** `done` gets the sentence that says what has happened. */
export function decisionButton(action, job, done) {
  const { label, style } = CHOICES[action];
  const disabled = action === "approve" && job.request.obstacle !== "";
  const onclick = () => open(action, job, done);
  return html(
    "button",
    { type: "button", class: style, disabled, onclick, "data-key": `${action} ${job.id}` },
    `${label}…`,
  );
}
