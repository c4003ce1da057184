// Polls the service and shows what it says.

import { showCharts } from "./charts.js";
import { byId } from "./dom.js";
import { showFeature } from "./feature.js";
import { moment } from "./format.js";
import { showHealth, showSummary } from "./summary.js";
import { showWeights, toggled } from "./weights.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;

const query = { search: "", label: null, charted: null, opened: null };
let latest = null;
let request = null;
let timer = null;
let chosenNames = new Map();
let opener = null;

const columnsOf = (weights) => weights.map((weight) => weight.column);

async function fetchView(signal) {
  try {
    const address = `dashboard/view.json?query=${encodeURIComponent(JSON.stringify(query))}`;
    const response = await fetch(address, {
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** It overtakes any request that is under way, whose answer would be to an older query. */
async function refresh() {
  clearTimeout(timer);
  request?.abort();
  request = new AbortController();
  const { signal } = request;
  const view = await fetchView(signal);
  if (signal.aborted) return;
  timer = setTimeout(refresh, POLL_MS);
  if (!view) {
    const since = latest ? ` The figures below are from ${moment(latest.now)}.` : "";
    const reason = `The service is not answering. Trying again.${since}`;
    return showHealth({ status: "unreachable", reason });
  }
  document.querySelector("main").hidden = Boolean(view.starting);
  latest = view.starting ? null : view;
  if (!latest)
    return showHealth({ status: "starting", reason: "The service is loading its model." });
  dropReplacedTerms(latest.weights);
  showSummary(latest);
  redraw();
}

/** A term's column may pass to another term, which the reader has not chosen. */
function dropReplacedTerms(weights) {
  const isSame = ({ column, name }) => (chosenNames.get(column) ?? name) === name;
  if (weights.opened && !isSame(weights.opened)) weights.opened = query.opened = null;
  if (query.charted) {
    weights.charted = weights.charted.filter(isSame);
    query.charted = columnsOf(weights.charted);
  }
  const chosen = [...weights.charted, weights.opened].filter(Boolean);
  chosenNames = new Map(chosen.map(({ column, name }) => [column, name]));
}

function redraw() {
  if (!latest || document.hidden) return;
  showWeights(latest);
  showFeature(latest);
  showCharts(latest);
}

function ask(change) {
  Object.assign(query, change);
  return refresh();
}

async function open(button) {
  const { open, label } = button.dataset;
  opener = button;
  button.setAttribute("aria-busy", "true");
  await ask({ opened: Number(open), label: label ?? query.label });
  button.removeAttribute("aria-busy");
  byId("feature-card").scrollIntoView({ block: "nearest" });
  byId("feature-card").focus({ preventScroll: true });
}

function close() {
  opener?.focus();
  ask({ opened: null });
}

function search(text) {
  byId("search").value = text;
  ask({ search: text.trim().toWellFormed() });
}

document.addEventListener("click", ({ target }) => {
  const control = target.closest("[data-open], [data-chart], [data-search]");
  if (!control) return;
  const { chart, search: text } = control.dataset;
  if (chart)
    ask({ charted: toggled(query.charted ?? columnsOf(latest.weights.charted), Number(chart)) });
  else if (text) search(text);
  else open(control);
});

byId("search").addEventListener("input", ({ target }) => search(target.value));
byId("label").addEventListener("change", ({ target }) => ask({ label: target.value }));
byId("close-feature").addEventListener("click", close);
byId("feature-card").addEventListener("keydown", ({ key }) => key === "Escape" && close());
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
refresh();
