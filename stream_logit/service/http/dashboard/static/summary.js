// The parts of the page that are words and figures.

import { byId, element, fill, setText } from "./dom.js";
import { age, count, counted, fixed, moment, pace, percent, visible } from "./format.js";

export function showHealth(status, reason) {
  document.body.dataset.status = status;
  document.title = `${status} · stream_logit`;
  setText("status", status);
  setText("reason", visible(reason));
}

export function showSummary(view) {
  const classes = view.model.includes("Softmax") && counted(view.classes, "class", "classes");
  setText("source", view.source === "-" ? "standard input" : visible(view.source));
  setText(
    "model",
    [view.model, counted(view.features, "feature"), classes].filter(Boolean).join(" · "),
  );
  showHealth(view.status, view.reason);
  showFigures(view);
  showAlarms(view);
}

function showFigures(view) {
  const { recent, lag, waiting, skipped, checkpoint_age } = view;
  const reasons = Object.entries(view.rejected).sort(([, a], [, b]) => b - a);
  const rejected = reasons.reduce((sum, [, n]) => sum + n, 0);
  const causes = reasons
    .map(([reason, n]) => `${count(n)} ${reason.replaceAll("_", " ")}`)
    .join(", ");
  const odd = Object.entries(view.odd_values).sort(([, a], [, b]) => b.count - a.count);
  const oddCount = odd.reduce((sum, [, field]) => sum + field.count, 0);
  const example = odd.length && visible(`${odd[0][0]}: ${odd[0][1].example}`);
  const span = recent.events ? `last ${counted(recent.events, "label")}` : "no labels yet";
  const baseline = recent.events ? `baseline ${fixed(recent.baseline_log_loss)}` : span;
  const figures = [
    figure("Events", count(view.events), `${count(view.learned)} learned`),
    figure("Log loss", fixed(recent.log_loss), baseline),
    figure("AUC", fixed(recent.auc), span),
    figure("Accuracy", percent(recent.accuracy), span),
    figure("Throughput", pace(view.events_per_second), "events per second"),
    lag !== null && figure("Lag", count(lag), "not yet read"),
    waiting !== null && figure("Waiting", count(waiting), "for a label"),
    rejected > 0 && figure("Rejected", count(rejected), causes, "warning"),
    oddCount > 0 && figure("Odd values", count(oddCount), example, "warning"),
    skipped > 0 && figure("Skipped", count(skipped), "left the topic unread", "warning"),
    checkpoint_age !== null && figure("Checkpoint", age(checkpoint_age), "ago"),
  ];
  fill(byId("figures"), figures.filter(Boolean));
}

function figure(name, value, detail, tone = false) {
  const description = element("dd", {}, element("b", {}, value), element("small", {}, detail));
  return element("div", { class: tone }, element("dt", {}, name), description);
}

function showAlarms({ alarms, alarm_count }) {
  const note =
    alarm_count > 1 ? `${count(alarm_count)} so far, latest first.` : "What changed, and when.";
  setText("alarms-note", note);
  const item = ({ event, time, message }) =>
    element(
      "li",
      {},
      visible(message),
      element("small", {}, `Event ${count(event)} · ${moment(time)}`),
    );
  fill(byId("alarms"), alarms.map(item));
}
