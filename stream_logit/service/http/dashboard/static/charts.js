// Loss, calibration, throughput, lag and posterior drift.

import { byId } from "./dom.js";
import { alongEvents, colour, draw, line, title } from "./plot.js";

const hasValues = (values) => values.some((value) => value !== null);

export function showCharts(view) {
  showLoss(view);
  showCalibration(view);
  showOverTime(view.history.time, {
    "throughput-chart": view.history.events_per_second,
    "lag-chart": view.history.lag,
    "divergence-chart": view.history.kl,
  });
}

function showLoss(view) {
  const { events, log_loss, baseline_log_loss } = view.history;
  const traces = [
    { ...line(events, log_loss, colour("series-0")), name: "Model" },
    {
      ...line(events, baseline_log_loss, colour("muted"), { width: 1.5, dash: "dot" }),
      name: "Baseline",
    },
  ];
  draw("loss-chart", hasValues(log_loss) ? traces : [], {
    ...alongEvents(view),
    yaxis: { hoverformat: ".3f", nticks: 6 },
    hovermode: "x unified",
  });
}

function showCalibration({ calibration, classes }) {
  const column = (name) => calibration.map((bin) => bin[name]);
  const diagonal = {
    ...line([0, 1], [0, 1], colour("muted"), { width: 1, dash: "dot" }),
    hoverinfo: "skip",
  };
  const bins = {
    x: column("predicted"),
    y: column("observed"),
    customdata: column("share"),
    mode: "markers",
    marker: {
      color: colour("series-0"),
      size: column("share").map((share) => 4 + 18 * Math.sqrt(share)),
      line: { width: 0 },
    },
    cliponaxis: false,
    hovertemplate:
      "Predicted %{x:.1%}<br>Observed %{y:.1%}<br>%{customdata:.1%} of recent events<extra></extra>",
  };
  const axis = (text) => ({
    title: title(text),
    range: [-0.03, 1.03],
    dtick: 0.25,
    tickformat: ".0%",
    fixedrange: true,
    showgrid: true,
  });
  draw("calibration-chart", calibration.length ? [diagonal, bins] : [], {
    xaxis: axis(classes > 2 ? "Predicted for the likeliest class" : "Predicted"),
    yaxis: axis("Observed"),
    margin: { l: 36, r: 16, t: 8, b: 24 },
  });
}

/** These figures go on changing when no event arrives, so they are drawn against the clock. */
function showOverTime(times, valuesByChart) {
  const dates = times.map((seconds) => new Date(seconds * 1000));
  const tickformat = times.at(-1) - times[0] < 86400 ? "%H:%M:%S" : "%b %d %H:%M";
  const charts = Object.entries(valuesByChart);
  for (const [id, values] of charts) byId(id).parentElement.hidden = !hasValues(values);
  for (const [id, values] of charts.filter(([, values]) => hasValues(values))) {
    const trace = {
      // Steps, as one point may stand for a long idle spell before it.
      ...line(dates, values, colour("series-0"), { width: 1.5, shape: "vh" }),
      fill: "tozeroy",
      fillcolor: `${colour("series-0")}1a`,
      hovertemplate: "%{y:,.3~r} at %{x|%H:%M:%S}<extra></extra>",
    };
    draw(id, [trace], {
      xaxis: { nticks: 4, tickformat, showticklabels: times.length > 1 },
      yaxis: { range: [0, 1.15 * Math.max(10, ...values)], nticks: 4 },
      margin: { l: 36, r: 8, t: 6, b: 24 },
      hovermode: "x",
    });
  }
}
