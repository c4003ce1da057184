// The chart of weights, and the table that is also its legend.

import { byId, element, fill, fillByKey, setText } from "./dom.js";
import {
  chartText,
  count,
  counted,
  plusMinus,
  shortened,
  signed,
  significant,
  visible,
} from "./format.js";
import { alongEvents, band, colour, draw, line, paddedRange } from "./plot.js";

const COLOURS = 8;
const LONGEST_NAME = 48;
const POINTING_MS = 3000;
export const TERMS =
  "A term such as “x 77..24” is a ramp from 0 at x = 77 to 1 at x = 24, and level beyond.";

const colours = new Map(); // Of the charted weights, by column. Each keeps its own while it stays.
let shownSearch = null;
let pointedAt = -Infinity;
byId("weights").addEventListener("pointermove", () => (pointedAt = performance.now()));

export const toggled = (columns, column) =>
  columns.includes(column)
    ? columns.filter((c) => c !== column)
    : [...columns, column].slice(-COLOURS);

/** A category's name without that of its field. */
export const ownName = ({ name, field }) => (field === null ? name : name.slice(field.length + 1));

export function showWeights(view) {
  const { charted, labels, label } = view.weights;
  assignColours(charted.map((weight) => weight.column));
  const bands = charted.some(({ margin }) => margin !== null) ? ", with 95% credible bands" : "";
  const forClass = label === null ? "" : ` for class ${visible(label)}`;
  setText("weights-note", `Logits${forClass} per typical change in each feature${bands}.`);
  showHistory("weights-chart", view, charted);
  showTable(view);
  const menu = byId("label");
  menu.hidden = !labels.length;
  fill(
    menu,
    labels.map((value) => element("option", { value }, `Class ${shortened(value, 24)}`)),
  );
  if (menu.value !== label) menu.value = label;
}

function assignColours(columns) {
  for (const column of colours.keys()) if (!columns.includes(column)) colours.delete(column);
  const taken = [...colours.values()];
  const free = Array.from({ length: COLOURS }, (_, i) => `series-${i}`).filter(
    (c) => !taken.includes(c),
  );
  for (const column of columns) if (!colours.has(column)) colours.set(column, free.shift());
}

export const colourOf = ({ column }) => colour(colours.get(column) ?? "text");

/** The range fits every mean and the present bands. The first bands may be as wide as the prior. */
export function showHistory(id, view, weights) {
  const part = ({ past, scale }, i) => past.map((point) => point[i] && point[i] * scale);
  const events = ({ past }) => past.map(([event]) => event);
  const bands = weights
    .filter(({ margin }) => margin !== null)
    .map((w) => band(events(w), part(w, 1), part(w, 2), colourOf(w)));
  const lines = weights.map((w) => ({
    ...line(events(w), part(w, 1), colourOf(w), { width: w.mark ? 3 : 1.75 }),
    hovertext: w.past.map((point) => describe(w, point)),
    hoverinfo: "text",
  }));
  const values = weights.flatMap((w) => [
    ...part(w, 1),
    ...[-1, 1].map((side) => (w.mean + side * w.margin) * w.scale),
  ]);
  draw(id, [...bands, ...lines], {
    ...alongEvents(id, view),
    yaxis: { range: paddedRange(values), zeroline: true },
    hovermode: "closest",
  });
}

const describe = ({ name, scale }, [event, mean, margin]) =>
  `<b>${chartText(name, 48)}</b> at event ${count(event)}<br>` +
  `${signed(mean * scale)} per typical change of ${significant(scale)}<br>` +
  `${significant(mean)} ${plusMinus(margin)} per unit`;

function showTable({ features, learned, weights: table }) {
  const { groups, search, found, largest, shares_weights } = table;
  const weights = groups.flatMap((group) => group.rows).filter(({ kind }) => kind !== "intercept");
  const listed = weights.filter(({ kind }) => kind !== "term").length;
  const top =
    listed < features ? `The top ${listed} of ${counted(features, "feature")}` : "In logits";
  const matches = `${counted(found, "match", "matches")}${found > weights.length + 1 ? ", the commonest shown" : ""}`;
  const note = found === null ? top : matches;
  const isEmpty = !(features || learned);
  const hint =
    found === 0 && shares_weights
      ? "The model is at its limit of names. Later ones share weights, listed as (shared N)."
      : "Open a name for more, or mark it to chart it.";
  setText("table-note", isEmpty ? "None yet." : `${note}. ${hint}`);
  setText("terms-note", weights.some(({ kind }) => kind === "term") ? TERMS : "");

  const rows = (isEmpty ? [] : groups).flatMap((group) => [
    ...(group.field === null ? [] : [fieldRow(group)]),
    ...group.rows.map((weight) => weightRow(weight, 40 / (largest || 1))),
  ]);
  fillByKey(byId("weights"), search === shownSearch ? inSteadyOrder(rows) : rows);
  shownSearch = search;
}

/** While the reader is pointing or tabbing at rows, they keep their places. */
function inSteadyOrder(rows) {
  const table = byId("weights");
  const isPointing = performance.now() - pointedAt < POINTING_MS;
  if (!(isPointing || table.matches(":has(:focus-visible)"))) return rows;
  const fresh = new Map(rows.map((row) => [row.dataset.key, row]));
  for (const row of table.children) row.classList.toggle("stale", !fresh.has(row.dataset.key));
  return [...table.children].map((row) => fresh.get(row.dataset.key) ?? row);
}

const badge = (kind) =>
  kind && element("mark", {}, kind === "weight" ? "drift" : kind.replaceAll("_", " "));

export const nameButton = (weight, name) =>
  element(
    "button",
    { "data-open": weight.column, title: visible(weight.name) },
    element("bdi", {}, shortened(name, LONGEST_NAME)),
  );

function fieldRow({ field, mark, has_more, rows }) {
  return element(
    "tr",
    { "data-key": `field ${field}`, class: "field" },
    element(
      "th",
      { colspan: 4, scope: "rowgroup" },
      element("bdi", { title: visible(field) }, shortened(field, LONGEST_NAME)),
      rows[0].is_contrast && element("small", {}, "against its mean"),
      badge(mark),
      has_more && element("button", { "data-search": `${field}=` }, "more"),
    ),
  );
}

function weightRow(weight, percentPerLogit) {
  const { column, kind, name, field, mean, margin, scale } = weight;
  const series = colours.get(column);
  const toggle = element("button", {
    "data-chart": column,
    "aria-label": `Chart ${visible(name)}`,
    "aria-pressed": `${!!series}`,
  });
  const [at, width] = [50 + mean * scale * percentPerLogit, 2 * margin * scale * percentPerLogit];
  const interval = element("div", { class: "interval", style: `--at: ${at}%; --width: ${width}%` });
  const term = kind === "term" && element("small", {}, "term");
  return element(
    "tr",
    {
      "data-key": `${column} ${name}`,
      class: field !== null && "category",
      style: series ? `--series: var(--${series})` : false,
    },
    element(
      "td",
      {},
      element(
        "div",
        { class: "name" },
        toggle,
        nameButton(weight, ownName(weight)),
        term,
        badge(weight.mark),
      ),
    ),
    element("td", {}, kind !== "intercept" && interval),
    element(
      "td",
      { title: `A typical change is ${significant(scale)}` },
      kind !== "intercept" && signed(mean * scale),
    ),
    element("td", { class: "mean" }, significant(mean), element("small", {}, plusMinus(margin))),
  );
}
