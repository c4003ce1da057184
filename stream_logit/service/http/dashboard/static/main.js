// Polls the service and shows what it says.

import { showCharts } from "./charts.js";
import { byId } from "./dom.js";
import { moment } from "./format.js";
import { showHealth, showSummary } from "./summary.js";
import { showWeights, toggleWeight } from "./weights.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;

let latest = null;
let receivedAt = null;

async function fetchView() {
  try {
    const response = await fetch("dashboard/view.json", {
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const view = await fetchView();
  if (!view) {
    const since = latest ? ` The figures below are from ${moment(receivedAt)}.` : "";
    return showHealth("unreachable", `The service is not answering. Trying again.${since}`);
  }
  document.querySelector("main").hidden = Boolean(view.starting);
  [latest, receivedAt] = [view.starting ? null : view, Date.now() / 1000];
  if (!latest) return showHealth("starting", "The service is loading its model.");
  showSummary(latest);
  redraw();
}

function redraw() {
  if (!latest || document.hidden) return;
  showWeights(latest);
  showCharts(latest);
}

function poll() {
  refresh().finally(() => setTimeout(poll, POLL_MS));
}

byId("weights").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  toggleWeight(button.value);
  redraw();
});
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
poll();
