// One feature in full: its weight, history, effect, terms and values.

import { byId, element, fact, fill, fillByKey, setText } from "./dom.js";
import {
  chartText,
  count,
  counted,
  pace,
  percent,
  plusMinus,
  signed,
  significant,
  visible,
} from "./format.js";
import { band, colour, draw, line, title } from "./plot.js";
import { colourOf, nameButton, ownName, showHistory, TERMS } from "./weights.js";

export function showFeature(view) {
  const feature = view.weights.opened;
  byId("feature-card").hidden = !feature;
  if (!feature) return;
  const { effect, peers, terms = [] } = feature;
  byId("effect-chart").parentElement.hidden = !(effect || peers);
  byId("terms").closest("section").hidden = !terms.length;
  setText("feature-name", visible(feature.name));
  setText("feature-note", feature.kind === "term" || terms.length ? TERMS : "");
  fill(byId("feature-facts"), [...weightFacts(feature), ...inputFacts(feature)]);
  fillByKey(byId("terms"), terms.map(termRow));
  showHistory("history-chart", view, [feature]);
  if (effect) showEffect(feature);
  if (peers) showPeers(feature);
}

function weightFacts({ kind, mean, margin, scale, is_contrast }) {
  const unit = kind === "number" ? "a unit" : is_contrast && "against its field's mean";
  return [
    fact("Weight", `${significant(mean)} ${plusMinus(margin)}`, unit),
    kind === "number" &&
      fact("Per typical change", signed(mean * scale), `of ${significant(scale)}`),
  ];
}

function inputFacts({ values, share, events, categories }) {
  if (share !== undefined) {
    const field = categories && fact("Its field", counted(categories, "category", "categories"));
    return [fact("Events", count(events), `${percent(share)} of those learned`), field];
  }
  if (!values) return [];
  const number = (value) => significant(value, 4);
  return [
    fact("Mean", number(values.mean)),
    fact("Deviation", number(values.std)),
    fact("Range", `${number(values.low)} to ${number(values.high)}`),
    fact("Zero", percent(values.zero)),
    fact(
      "Missing",
      percent(values.missing),
      `in a sample of ${counted(values.events, "recent event")}`,
    ),
  ];
}

const termRow = (term) =>
  element(
    "tr",
    { "data-key": term.name },
    element("td", {}, nameButton(term, term.name)),
    element(
      "td",
      { class: "mean" },
      signed(term.mean),
      element("small", {}, plusMinus(term.margin)),
    ),
  );

function showEffect(feature) {
  const { values, logit, high, knee } = feature.effect;
  const place = (value) => (knee ? Math.asinh(value / knee) : value);
  const [x, ticks] = [values.map(place), knee && logTicks(knee, values.at(-1))];
  const margins = high.map((end, i) => end - logit[i]);
  const curve = {
    ...line(x, logit, colourOf(feature)),
    customdata: values,
    hovertemplate: "%{y:+.2f} logits at %{customdata:.4~g}<extra></extra>",
  };
  setText("effect-title", "Effect on the logit, with its terms");
  draw("effect-chart", [band(x, logit, margins, colourOf(feature)), curve], {
    xaxis: {
      title: title(chartText(feature.name, 40) + (knee ? " (log scale)" : "")),
      ...(knee && { tickvals: ticks.map(place), ticktext: ticks.map(pace) }),
    },
    yaxis: { zeroline: true },
    uirevision: feature.column,
    hovermode: knee ? "closest" : "x",
  });
}

/** Zero, and round values from `low` to `high`. */
function logTicks(low, high) {
  const [first, last] = [low, high].map((end) => Math.floor(Math.log10(end)));
  const powers = Array.from({ length: last - first + 1 }, (_, i) => 10 ** (first + i));
  const round = powers.flatMap((power) => (powers.length > 3 ? [power] : [power, 3 * power]));
  return [0, ...round.filter((value) => value >= low)];
}

function showPeers(feature) {
  const { peers, column, categories } = feature;
  const places = peers.map((_, i) => i);
  const dots = {
    x: peers.map(({ mean }) => mean),
    y: places,
    mode: "markers",
    marker: {
      size: 7,
      color: peers.map((p) => (p.column === column ? colourOf(p) : colour("muted"))),
    },
    error_x: {
      array: peers.map(({ margin }) => margin ?? 0),
      color: colour("muted"),
      thickness: 1,
      width: 0,
    },
    hovertemplate: "%{x:+.2f} logits<extra></extra>",
  };
  setText(
    "effect-title",
    `Among ${peers.length < categories ? "the commonest of " : ""}its field's categories`,
  );
  draw("effect-chart", [dots], {
    xaxis: { title: title("Logits"), zeroline: true },
    yaxis: { tickvals: places, ticktext: peers.map((peer) => chartText(ownName(peer), 20)) },
    uirevision: column,
    margin: { l: 36, r: 8, t: 4, b: 24 },
  });
}
