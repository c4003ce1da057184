// What all charts share.

import { byId } from "./dom.js";
import { chartText } from "./format.js";

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
const MARKED_ALARMS = 20;

export const colour = (name) =>
  getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** Without traces, the style sheet shows the chart's `data-empty` text. */
export function draw(id, traces, { xaxis, yaxis, ...layout }) {
  const chart = byId(id);
  if (chart.matches(":active")) return; // The user is dragging out a zoom.
  if (!traces.length) return Plotly.purge(chart);
  const axis = {
    gridcolor: colour("line"),
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 4,
  };
  const common = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 36, r: 8, t: 20, b: 24 },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: getComputedStyle(chart).fontFamily, size: 11, color: colour("muted") },
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("line"),
      font: { color: colour("text") },
    },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must scroll.
    uirevision: "keep the user's zoom",
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, fixedrange: true, ...yaxis },
  };
  Plotly.react(chart, traces, { ...common, ...layout }, CONFIG);
}

/** Values at one place along the axis would draw no line, so they get a dot. */
export function line(x, y, color, style = {}) {
  const places = new Set(x.filter((_, i) => y[i] !== null));
  const mode = places.size > 1 ? "lines" : "markers";
  return { x, y, mode, line: { color, width: 2, ...style }, marker: { color }, cliponaxis: false };
}

export const title = (text) => ({ text, standoff: 6, font: { size: 11 } });

/** The layout of a chart along the count of events, with the latest alarms marked. */
export function alongEvents({ alarms, history: { events } }) {
  const marked = alarms.slice(0, MARKED_ALARMS).reverse();
  const rightEdge = events.at(-1) - 0.15 * (events.at(-1) - events[0]);
  return {
    xaxis: { title: title("Events"), hoverformat: ",d" },
    shapes: marked.map(alarmLine),
    annotations: marked.map((alarm) => alarmLabel(alarm, alarm === alarms[0], rightEdge)),
  };
}

function alarmLine({ event }) {
  const style = { color: colour("warning"), width: 1.5, dash: "4px,3px" };
  return { type: "line", x0: event, x1: event, yref: "paper", y0: 0, y1: 1, line: style };
}

/** Names would overlap, so an earlier alarm gives its own only on hover. */
function alarmLabel({ event, subject, direction, message }, isLatest, rightEdge) {
  const arrow = direction === "up" ? "▲" : "▼";
  return {
    text: isLatest ? `${arrow} ${chartText(subject, 18)}` : arrow,
    hovertext: chartText(message, 100),
    x: event,
    xanchor: isLatest && event > rightEdge ? "right" : "center",
    yref: "paper",
    y: 1,
    yanchor: "bottom",
    showarrow: false,
    bgcolor: colour("card"),
    font: { color: colour("warning"), size: 12, weight: 600 },
  };
}
