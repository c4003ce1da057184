// What all charts share.

import { byId } from "./dom.js";
import { chartText } from "./format.js";

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
const MARKED_ALARMS = 20;
const LABEL_PIXELS = 150;

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** Without traces, the style sheet shows the chart's `data-empty` text. */
export function draw(id, traces, { xaxis, yaxis, ...layout }) {
  const chart = byId(id);
  if (chart.matches(":active")) return; // The user is dragging out a zoom.
  if (!traces.length) return Plotly.purge(chart);
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const common = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 36, r: 8, t: 20, b: 24 },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: getComputedStyle(chart).fontFamily, size: 11, color: colour("muted") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must scroll.
    uirevision: "keep the user's zoom",
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, fixedrange: true, ...yaxis },
  };
  Plotly.react(chart, traces, { ...common, ...layout }, CONFIG);
}

/** A point without neighbours gets a dot, as it would draw no line. */
export function line(x, y, color, style = {}) {
  const size = y.map((_, i) => (x[i - 1] < x[i] && y[i - 1] !== null) || (x[i + 1] > x[i] && y[i + 1] !== null) ? 0 : 5);
  return {
    x,
    y,
    mode: size.some((dot, i) => dot && y[i] !== null) ? "lines+markers" : "lines",
    line: { color, width: 2, ...style },
    marker: { color, size, opacity: 1, line: { width: 0 } },
  };
}

/** The layout of a chart along the count of events, with the latest alarms marked. */
export function alongEvents(id, view) {
  const [first, last] = [view.history.events[0], Math.max(view.history.events.at(-1), 1)];
  const alarms = view.alarms.slice(0, MARKED_ALARMS);
  const labelSpan = ((last - first) * LABEL_PIXELS) / byId(id).clientWidth;
  const labelled = [];
  for (const alarm of alarms) {
    if (labelled.every(({ event }) => event - alarm.event > labelSpan)) labelled.push(alarm);
  }
  return {
    xaxis: { title: { text: "Events", standoff: 6, font: { size: 11 } }, hoverformat: ",d" },
    shapes: alarms.map(({ event }) => ({
      type: "line", x0: event, x1: event, yref: "paper", y0: 0, y1: 1,
      line: { color: colour("warning"), width: 1.5, dash: "4px,3px" },
    })),
    annotations: labelled.map(({ event, subject, direction }) => ({
      x: event, yref: "paper", y: 1, yanchor: "bottom", showarrow: false,
      xanchor: last - event < labelSpan / 2 ? "right" : "center",
      text: `${direction === "up" ? "▲" : "▼"} ${chartText(subject, 18)}`,
      font: { color: colour("warning"), size: 12, weight: 600 },
    })),
  };
}
