// Gain, calibration, throughput, lag and posterior drift.

import { byId } from "./dom.js";
import { alongEvents, band, colour, draw, line, paddedRange, title } from "./plot.js";

const hasValues = (values) => values.some((value) => value !== null);

export function showCharts(view) {
  showGain(view);
  showCalibration(view);
  showOverTime(view.history.time, {
    "throughput-chart": view.history.events_per_second,
    "lag-chart": view.history.lag,
    "divergence-chart": view.history.kl,
  });
}

/** A young model may lose many times over, which would flatten all that follows. */
function showGain(view) {
  const { events, gain, gain_margin, incumbent_gain } = view.history;
  const traces = [
    band(events, gain, gain_margin, colour("series-0")),
    { ...line(events, gain, colour("series-0")), name: "Over the base rate" },
    {
      ...line(events, incumbent_gain, colour("muted"), { width: 1.5, dash: "dot" }),
      name: "Over the incumbent",
    },
  ];
  const latest = [gain.at(-1), incumbent_gain.at(-1), ...(view.recent.gain_interval ?? [])];
  const earlier = [...gain, ...incumbent_gain].map((value) => Math.max(value, -0.5));
  byId("incumbent-key").hidden = !hasValues(incumbent_gain);
  draw("gain-chart", hasValues(gain) ? traces.filter(({ y }) => hasValues(y)) : [], {
    ...alongEvents("gain-chart", view),
    yaxis: {
      range: paddedRange([...earlier, ...latest]),
      tickformat: "~%",
      hoverformat: ".1%",
      nticks: 6,
      zeroline: true,
    },
    hovermode: "x unified",
  });
}

/** Where most scores are small, both axes are logarithmic, and a rate of zero lies on the floor. */
function showCalibration({ recent: { calibration: bins, positives, mean_score } }) {
  const isLog = positives !== null && mean_score < 0.15;
  const predicted = bins.map((bin) => bin.predicted);
  const highs = bins.map((bin) => bin.observed_interval[1]);
  const floor = isLog ? Math.max(Math.min(...predicted) / 3, 1e-7) : 0;
  const ceiling = isLog ? Math.min(2 * Math.max(...predicted, ...highs), 1) : 1;
  const observed = bins.map((bin) => Math.max(bin.observed, floor));
  const diagonal = {
    ...line([floor, ceiling], [floor, ceiling], colour("muted"), { width: 1, dash: "dot" }),
    hoverinfo: "skip",
  };
  const dots = {
    x: predicted,
    y: observed,
    error_y: {
      array: highs.map((high, i) => high - observed[i]),
      arrayminus: bins.map((bin, i) => observed[i] - Math.max(bin.observed_interval[0], floor)),
      color: colour("series-0"),
      thickness: 1,
      width: 0,
    },
    customdata: bins.map((bin) => [bin.observed, bin.share]),
    mode: "markers",
    marker: { color: colour("series-0"), size: 6 },
    cliponaxis: false,
    hovertemplate:
      "Predicted %{x:.2~p}<br>Observed %{customdata[0]:.2~p}<br>" +
      "%{customdata[1]:.2~p} of recent events<extra></extra>",
  };
  const scale = isLog
    ? {
        type: "log",
        range: [floor, ceiling].map(Math.log10),
        dtick: ceiling > 30 * floor ? 1 : "D2",
      }
    : { type: "linear", range: [-0.03, 1.03], dtick: 0.25 };
  const axis = (text) => ({
    ...scale,
    title: title(text),
    tickformat: "~p",
    fixedrange: true,
    showgrid: true,
  });
  draw("calibration-chart", bins.length ? [diagonal, dots] : [], {
    xaxis: axis(positives === null ? "Predicted for the likeliest class" : "Predicted"),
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
      xaxis: { nticks: 3, tickformat, showticklabels: times.length > 1 },
      yaxis: { range: [0, 1.15 * Math.max(10, ...values)], nticks: 4 },
      margin: { l: 36, r: 8, t: 6, b: 24 },
      hovermode: "x",
    });
  }
}
