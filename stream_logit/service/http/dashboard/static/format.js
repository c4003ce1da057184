// Numbers, times and names as people read them.

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en-US", options);
  return (value) => (value === null ? "–" : format(value).replace("-", "−"));
};
const decimals = (digits) => ({ minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = formatter(decimals(0));
export const fixed = formatter(decimals(3));
export const signed = formatter({ ...decimals(2), signDisplay: "exceptZero" });
export const percent = formatter({ ...decimals(1), style: "percent" });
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

export function age(seconds) {
  if (seconds < 120) return `${count(seconds)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** Spells out line breaks, other controls and marks that would reorder the text around them. */
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (mark) =>
    mark === "\n" ? "\\n" : `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** Plotly reads some HTML in its labels, and does not wrap them. */
export function chartText(text, longest) {
  const letters = [...visible(text)];
  const short = letters.length > longest ? [...letters.slice(0, longest - 1), "…"] : letters;
  return short.join("").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
