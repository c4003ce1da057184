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
    zerolinecolor: colour("muted"),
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

/** The area within each margin of each value, where there is one. At one place, it is a bar. */
export function band(x, y, margins, color) {
  const known = x.map((_, i) => i).filter((i) => y[i] !== null && margins[i] !== null);
  const edge = (side) => known.map((i) => [x[i], y[i] + side * margins[i]]);
  const outline = [...edge(1), ...edge(-1).reverse()];
  return {
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: new Set(known.map((i) => x[i])).size === 1 ? "lines" : "none",
    line: { color: `${color}2e`, width: 12 },
    fill: "toself",
    fillcolor: `${color}2e`,
    hoverinfo: "skip",
  };
}

/** One that holds the values and zero. */
export function paddedRange(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const padding = 0.12 * (high - low) || 1;
  return [low - padding, high + padding];
}

export const title = (text) => ({ text, standoff: 6, font: { size: 11 } });

/** The layout of a chart along the count of events, with the latest alarms marked. */
export function alongEvents(id, { alarms, history: { events } }) {
  const marked = alarms.slice(0, MARKED_ALARMS).reverse();
  const roomAfter = ({ event }) =>
    ((events.at(-1) - event) / (events.at(-1) - events[0])) * byId(id).clientWidth;
  return {
    xaxis: { title: title("Events"), hoverformat: ",d" },
    margin: { l: 36, r: 8, t: alarms.length ? 36 : 12, b: 24 },
    shapes: marked.map(alarmLine),
    annotations: [
      ...marked.map(alarmMark),
      ...marked.slice(-1).map((a) => alarmName(a, roomAfter(a))),
    ],
  };
}

function alarmLine({ event }) {
  const style = { color: colour("warning"), width: 1.5, dash: "4px,3px" };
  return { type: "line", x0: event, x1: event, yref: "paper", y0: 0, y1: 1, line: style };
}

/** An arrow stands only for a weight that moved, and a diamond for a change in the inputs. */
function alarmMark({ event, kind, direction, message }) {
  const arrow = direction === "up" ? "▲" : "▼";
  return {
    text: ["weight", "base_rate"].includes(kind) ? arrow : "◆",
    hovertext: chartText(message, 100),
    x: event,
    yref: "paper",
    y: 1,
    yanchor: "bottom",
    showarrow: false,
    font: { color: colour("warning"), size: 12, weight: 600 },
  };
}

/** Names would overlap, so only the latest has one, on a line above the marks. */
function alarmName(alarm, pixelsAfter) {
  const text = chartText(alarm.subject, 24);
  const xanchor = pixelsAfter < 4.5 * text.length ? "right" : "center";
  return { ...alarmMark(alarm), text, yshift: 15, xanchor };
}
