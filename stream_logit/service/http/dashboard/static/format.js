// Numbers, times and names as people read them.

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en-US", options);
  return (value) => (value === null ? "–" : format(value).replace("-", "−"));
};
const decimals = (digits) => ({ minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = formatter(decimals(0));
export const fixed = formatter(decimals(3));
export const signed = formatter({ ...decimals(2), signDisplay: "exceptZero" });
const coarsePercent = formatter({ ...decimals(1), style: "percent" });
const finePercent = formatter({ maximumSignificantDigits: 2, style: "percent" });
export const percent = (share) => (Math.abs(share) < 0.01 ? finePercent : coarsePercent)(share);
export const pace = formatter({ maximumSignificantDigits: 3 });

export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

export function significant(value, digits = 3) {
  if (value === null) return "–";
  const size = Math.abs(value);
  const isExtreme = size > 0 && (size < 1e-4 || size >= 10 ** digits);
  return (isExtreme ? value.toExponential(digits - 1) : value.toPrecision(digits)).replaceAll(
    "-",
    "−",
  );
}

export const plusMinus = (margin) => (margin === null ? "" : `± ${significant(margin, 2)}`);

export function age(seconds) {
  if (seconds < 120) return `${count(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86400)} days`;
}

/** The date is left out if it is that of `now`. */
export function moment(seconds, now) {
  const [then, today] = [seconds, now].map((time) => new Date(time * 1000));
  const dateStyle = then.toDateString() === today.toDateString() ? undefined : "medium";
  return then.toLocaleString([], { dateStyle, timeStyle: "medium" });
}

/** Spells out line breaks, other controls and marks that would reorder the text around them. */
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (mark) =>
    mark === "\n" ? "\\n" : `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** Cut in the middle, as names often differ only at their start or their end. */
export function shortened(text, longest) {
  const letters = [...visible(text)];
  if (letters.length > longest) letters.splice(longest / 2 - 1, letters.length - longest + 1, "…");
  return letters.join("");
}

/** Plotly reads some HTML in its labels, and does not wrap them. */
export const chartText = (text, longest) =>
  shortened(text, longest).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
