// The parts of the page that are words and figures.

import { byId, element, fact, fill, fillByKey, setText } from "./dom.js";
import {
  age,
  count,
  counted,
  fixed,
  moment,
  pace,
  percent,
  significant,
  visible,
} from "./format.js";

const words = (name) => name.replaceAll("_", " ");
const range = (ends, format) => ends && `${format(ends[0])} to ${format(ends[1])}`;
const sinceText = (since, now) => `since ${moment(since, now)} (${age(now - since)})`;

export function showHealth({ status, reason, since, now, failures = [] }) {
  document.body.dataset.status = status;
  document.title = `${status} · stream_logit`;
  setText("status", status);
  setText("reason", visible(reason));
  setText("since", since ? sinceText(since, now) : "");
  const others = failures.filter((failure) => failure.reason !== reason);
  const item = ({ reason, since }) =>
    element("li", {}, `${visible(reason)} `, element("small", {}, sinceText(since, now)));
  fill(byId("failures"), others.map(item));
}

export function showSummary(view) {
  const about = [view.model, counted(view.features, "feature")];
  if (view.group) about.push(`one worker of the group ${visible(view.group)}`);
  setText("source", view.source === "-" ? "standard input" : visible(view.source));
  setText("model", about.join(" · "));
  showHealth(view);
  showQuality(view.recent);
  showWindow(view);
  showFlow(view);
  showProblems(view);
  showThresholds(view.recent);
  showAlarms(view);
}

function showQuality(recent) {
  const { evaluated, incumbent, positives } = recent;
  const beside = (name, ours, theirs, format) =>
    ours !== null && `${name} ${format(ours)} against ${format(theirs)}`;
  const isBinary = positives !== null;
  fill(byId("figures"), [
    fact(
      "Gain over the base rate",
      percent(recent.gain),
      range(recent.gain_interval, percent),
      beside("log loss", recent.log_loss, recent.baseline_log_loss, significant),
    ),
    incumbent &&
      fact(
        "Gain over the incumbent",
        percent(incumbent.gain),
        range(incumbent.gain_interval, percent),
        beside("log loss", incumbent.our_log_loss, incumbent.log_loss, significant),
        incumbent.auc !== null &&
          `${beside("AUC", incumbent.our_auc, incumbent.auc, fixed)}, ` +
            `a lead of ${range(incumbent.auc_difference_interval, fixed)}`,
        incumbent.evaluated < evaluated && `on the ${count(incumbent.evaluated)} that both scored`,
      ),
    fact("AUC", fixed(recent.auc), range(recent.auc_interval, fixed)),
    fact(
      "Average precision",
      fixed(recent.average_precision),
      recent.chance_precision !== null && `${fixed(recent.chance_precision)} by chance`,
    ),
    isBinary
      ? fact(
          "Positive rate",
          percent(recent.positive_rate),
          evaluated > 0 && `mean score ${percent(recent.mean_score)}`,
        )
      : fact(
          "Accuracy",
          percent(recent.accuracy),
          evaluated > 0 && `${percent(recent.baseline_accuracy)} for the commonest class`,
        ),
  ]);
}

function showWindow({ recent: { evaluated, positives }, failures, labelled_at, now, group }) {
  const isStale = failures.some(({ check }) => ["ready", "events", "labels"].includes(check));
  const when = labelled_at ? `${age(now - labelled_at)} ago` : "before this process started";
  const parts = [
    `On ${group ? "this worker's" : "the"} last ${counted(evaluated, "label")}`,
    positives !== null && `, ${count(positives)} of them positive`,
    isStale && `. The latest came ${when}`,
    ". Ranges are 95% confidence intervals.",
  ];
  setText("window", evaluated ? parts.filter(Boolean).join("") : "No labels yet.");
  byId("quality").classList.toggle("stale", isStale);
}

function showFlow(view) {
  const { lag, waiting, skipped, checkpointed_at, now } = view;
  const outcomes = Object.entries(view.label_outcomes).map(
    ([name, n]) => `${count(n)} ${words(name)}`,
  );
  fill(byId("flow"), [
    fact("Events", count(view.events), view.group && `of the group's ${count(view.group_events)}`),
    fact("Learned", count(view.learned)),
    fact("Throughput", pace(view.events_per_second), "a second"),
    lag !== null && fact("Lag", count(lag)),
    waiting !== null && fact("Waiting", count(waiting)),
    outcomes.length > 0 && fact("Labels", "", outcomes.join(", ")),
    skipped > 0 && fact("Skipped", count(skipped), "left the topic unread"),
    checkpointed_at !== null && fact("Checkpoint", age(now - checkpointed_at), "ago"),
  ]);
}

function showProblems({ problems, gaps, now }) {
  const item = ({ field, total, example, last_at, is_ongoing, is_reject }) => {
    const what = is_reject
      ? `${counted(total, "record")} rejected`
      : `${counted(total, "odd value")} read as missing`;
    const when = last_at ? `last seen ${age(now - last_at)} ago` : "not seen since the start";
    return element(
      "li",
      { class: is_ongoing ? false : "over" },
      element("b", {}, element("bdi", {}, visible(field))),
      ` ${what}, ${when} `,
      is_ongoing && element("mark", {}, "still happening"),
      element("small", {}, visible(example)),
    );
  };
  const gapItem = ({ field, event, before, share }) =>
    element(
      "li",
      {},
      element("b", {}, element("bdi", {}, visible(field))),
      ` has no value in ${percent(share)} of recent events `,
      element("mark", {}, "still happening"),
      element("small", {}, `Up from ${percent(before)}, found at event ${count(event)}`),
    );
  byId("problems-card").hidden = !(problems.length || gaps.length);
  fill(byId("problems"), [
    ...problems.filter(({ is_ongoing }) => is_ongoing).map(item),
    ...gaps.map(gapItem),
    ...problems.filter(({ is_ongoing }) => !is_ongoing).map(item),
  ]);
}

function showThresholds({ thresholds, accuracy, baseline_accuracy }) {
  const cells = ({ threshold, flagged, precision, recall }) =>
    [`${threshold}`, ...[flagged, precision, recall].map(percent)].map((text) =>
      element("td", {}, text),
    );
  byId("thresholds-card").hidden = !thresholds.length;
  fill(
    byId("thresholds"),
    thresholds.map((row) => element("tr", {}, ...cells(row))),
  );
  setText(
    "accuracy",
    `Accuracy ${percent(accuracy)}, against ${percent(baseline_accuracy)} for the commonest class.`,
  );
}

function showAlarms({ alarms, alarm_count, now }) {
  const note =
    alarm_count > 1 ? `${count(alarm_count)} so far, latest first.` : "What changed, and when.";
  setText("alarms-note", note);
  const item = ({ event, time, message, column, label }) =>
    element(
      "li",
      { "data-key": `${time} ${message}` },
      column === null
        ? visible(message)
        : element("button", { "data-open": column, "data-label": label }, visible(message)),
      element("small", {}, `Event ${count(event)} · ${moment(time, now)}`),
    );
  fillByKey(byId("alarms"), alarms.map(item));
}
