// A job's page.

import { byId, call, root, showError, UNREACHABLE } from "./api.js";
import { offerContrasts } from "./contrasts.js";
import { showControlsIn, updateFigures } from "./figures.js";
import { follow, refresh } from "./live.js";
import { MethodPicker } from "./picker.js";
import { restoreSorting } from "./tables.js";
import { makeTabs } from "./tabs.js";

const job = byId("job-head").dataset.job;
const picker = new MethodPicker(byId("more").querySelector(".picker"));
const state = byId("figure-state").dataset;

function onChange() {
  if (byId("action-error").textContent === UNREACHABLE) showError(byId("action-error"), null);
  byId("explore").hidden = byId("more").hidden = !state.hasFindings;
  restoreSorting();
  updateFigures();
}

function estimateMore() {
  if (byId("more").open) picker.estimate({ job, done: JSON.parse(state.finished), verdict: byId("more-methods").dataset.verdict });
}

async function catchUp() {
  await refresh(onChange);
  follow(onChange);
}

async function askFor(methods) {
  await call("POST", `/jobs/${job}/results`, { body: new URLSearchParams(methods.map((id) => ["results", id])) });
  await catchUp();
}

const ACTIONS = {
  async "copy-link"(button) {
    // The clipboard is closed to pages that are served without HTTPS.
    if (!navigator.clipboard) return prompt("The link to this job:", button.dataset.url);
    await navigator.clipboard.writeText(button.dataset.url);
    button.textContent = "Copied";
  },
  async cancel() {
    await call("POST", `/jobs/${job}/cancel`);
    await catchUp();
  },
  async resume() {
    await call("POST", `/jobs/${job}/resume`);
    await catchUp();
  },
  async "go-on"() {
    await askFor([]);
  },
  async "per-sample"() {
    const { id } = await call("POST", `/jobs/${job}/per-sample`);
    location.assign(`${root}/jobs/${id}`);
  },
  async delete() {
    if (!confirm("Delete this job, with its uploads and results? This cannot be undone.")) return;
    await call("DELETE", `/jobs/${job}?copies=true`);
    location.replace(`${root}/jobs`);
  },
};

// A second press does nothing while the first is under way.
async function press(button, action, errorLine) {
  showError(errorLine, null);
  button.disabled = true;
  try {
    await action(button);
  } catch (error) {
    showError(errorLine, error);
    if (error.status === 401 && byId("api-key")) errorLine.after(byId("api-key").labels[0]);
    errorLine.scrollIntoView({ block: "nearest" });
  }
  button.disabled = false;
}

async function addMethods() {
  const body = new URLSearchParams();
  picker.addTo(body);
  await call("POST", `/jobs/${job}/methods`, { body });
  byId("more").open = false;
  await catchUp();
  scrollTo(0, 0);
}

document.addEventListener("click", ({ target }) => {
  if (Object.hasOwn(ACTIONS, target.id)) press(target, ACTIONS[target.id], byId("action-error"));
  if (target.dataset.result) press(target, () => askFor([target.dataset.result]), byId("action-error"));
});

byId("more").addEventListener("toggle", estimateMore);
addEventListener("online", estimateMore);
byId("more-methods").addEventListener("submit", (event) => {
  event.preventDefault();
  press(event.submitter, addMethods, byId("more-error"));
});

offerContrasts(job, catchUp);
makeTabs(document.querySelector("[role=tablist]"), showControlsIn);
onChange();
follow(onChange);
