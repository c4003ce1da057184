// The chart of weights, and the table that is also its legend.

import { byId, element, fill, setText } from "./dom.js";
import { chartText, count, counted, signed, significant, visible } from "./format.js";
import { alongEvents, colour, draw, line } from "./plot.js";

const COLOURS = 8;
const CHARTED_AT_FIRST = 5;

const colours = new Map(); // Of the charted weights, by key. Each keeps its own while it stays.
let userHasChosen = false;

const keyOf = ({ feature, label }) => JSON.stringify([feature, label]);
const nameOf = ({ feature, label }) => (label === null ? feature : `${feature} → ${label}`);
const plusMinus = (reach) => (reach === null ? "" : `± ${significant(reach, 2)}`);

export function showWeights(view) {
  const weights = view.features || view.learned ? view.weights : [];
  const recorded = weights.filter((weight) => weight.past);
  if (userHasChosen) chartOnly(recorded.map(keyOf).filter((key) => colours.has(key)));
  else
    chartOnly(
      recorded
        .filter((w) => !w.is_intercept)
        .slice(0, CHARTED_AT_FIRST)
        .map(keyOf),
    );
  showChart(
    view,
    recorded.filter((weight) => colours.has(keyOf(weight))),
  );
  showTable(view, weights);
}

export function toggleWeight(key) {
  userHasChosen = true;
  if (!colours.delete(key)) chartOnly([...colours.keys(), key].slice(-COLOURS));
}

function chartOnly(keys) {
  for (const key of colours.keys()) if (!keys.includes(key)) colours.delete(key);
  const taken = [...colours.values()];
  const free = Array.from({ length: COLOURS }, (_, i) => `series-${i}`).filter(
    (c) => !taken.includes(c),
  );
  for (const key of keys) if (!colours.has(key)) colours.set(key, free.shift());
}

function showChart(view, weights) {
  const banded = weights.filter(({ now: [, reach] }) => reach !== null);
  const bands = banded.length ? ", with 95% credible bands" : "";
  setText("weights-note", `Logits per typical change in each feature${bands}.`);
  const { events } = view.history;
  const traces = [
    ...banded.map((w) => band(events, w)),
    ...weights.map((w) => meanLine(events, w)),
  ];
  draw("weights-chart", traces, {
    ...alongEvents(view),
    yaxis: { range: verticalRange(weights), zeroline: true, zerolinecolor: colour("muted") },
    hovermode: "closest",
  });
}

/** Fits every mean and the present bands. The first bands may be as wide as the prior. */
function verticalRange(weights) {
  const values = weights.flatMap(({ past, now: [mean, reach], scale }) =>
    [mean - reach, mean + reach, ...past.filter(Boolean).map(([then]) => then)].map(
      (v) => v * scale,
    ),
  );
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const padding = 0.12 * (high - low) || 1;
  return [low - padding, high + padding];
}

function meanLine(events, weight) {
  const { past, scale } = weight;
  const describe = ([mean, reach], i) =>
    `<b>${chartText(nameOf(weight), 48)}</b> at event ${count(events[i])}<br>` +
    `${signed(mean * scale)} per typical change of ${significant(scale)}<br>` +
    `${significant(mean)} ${plusMinus(reach)} per unit`;
  const means = past.map((estimate) => estimate && estimate[0] * scale);
  return {
    ...line(events, means, colour(colours.get(keyOf(weight))), {
      width: weight.alarmed ? 3 : 1.75,
    }),
    hovertext: past.map((estimate, i) => estimate && describe(estimate, i)),
    hoverinfo: "text",
  };
}

/** One closed outline for each unbroken stretch of the weight's past. */
function band(events, weight) {
  const stretches = [[]];
  weight.past.forEach((estimate, i) => (estimate ? stretches.at(-1).push(i) : stretches.push([])));
  const edge = (side) => (i) => [
    events[i],
    (weight.past[i][0] + side * weight.past[i][1]) * weight.scale,
  ];
  const outline = stretches.flatMap((run) => [
    ...run.map(edge(1)),
    ...run.map(edge(-1)).reverse(),
    [null, null],
  ]);
  return {
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: "none",
    fill: "toself",
    fillcolor: `${colour(colours.get(keyOf(weight)))}2e`,
    hoverinfo: "skip",
  };
}

function showTable(view, weights) {
  const features = weights.filter((weight) => !weight.is_intercept);
  const listed = new Set(features.map((weight) => weight.feature)).size;
  const which =
    listed < view.features
      ? `The top ${listed} of ${counted(view.features, "feature")}`
      : "In logits";
  setText("table-note", weights.length ? `${which}. Click a name to chart it.` : "None yet.");
  const largest = Math.max(
    1e-9,
    ...features.map(({ now: [mean], scale }) => Math.abs(mean * scale)),
  );
  fill(
    byId("weights"),
    weights.map((weight) => row(weight, 40 / largest)),
  );
}

function row(weight, percentPerLogit) {
  const {
    feature,
    label,
    scale,
    now: [mean, reach],
  } = weight;
  const series = colours.get(keyOf(weight));
  const name = element(
    "button",
    {
      value: keyOf(weight),
      title: visible(nameOf(weight)),
      "aria-pressed": `${!!series}`,
      disabled: !weight.past,
    },
    element("bdi", {}, visible(feature)),
    label !== null && element("small", {}, `→ ${visible(label)}`),
    weight.alarmed && element("mark", {}, "drift"),
  );
  const [at, width] = [50 + mean * scale * percentPerLogit, 2 * reach * scale * percentPerLogit];
  const interval = element("div", { class: "interval", style: `--at: ${at}%; --width: ${width}%` });
  return element(
    "tr",
    { style: series ? `--series: var(--${series})` : false },
    element("td", {}, name),
    element("td", {}, !weight.is_intercept && interval),
    element(
      "td",
      { title: `A typical change is ${significant(scale)}` },
      !weight.is_intercept && signed(mean * scale),
    ),
    element("td", { class: "mean" }, significant(mean), element("small", {}, plusMinus(reach))),
  );
}
