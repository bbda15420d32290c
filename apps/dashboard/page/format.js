const significant = (digits) => new Intl.NumberFormat("en", { maximumSignificantDigits: digits }).format;

export const count = new Intl.NumberFormat("en").format;

export function number(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-4 || size >= 1e7) ? value.toExponential(2) : significant(digits)(value);
}

export function bytes(value) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 4);
  return `${significant(3)(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(ms) {
  const [unit, size] = [
    ["h", 3_600_000],
    ["min", 60_000],
    ["s", 1000],
  ].find(([, one]) => ms >= one) ?? ["ms", 1];
  return `${significant(3)(ms / size)} ${unit}`;
}

export const plural = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function parseCsv(text) {
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])/g)) {
    // The apostrophe is there to keep a spreadsheet from running the cell.
    rows.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).replace(/^'(?=[=+\-@])/, ""));
    if (end === "\n") rows.push([]);
  }
  return rows.slice(0, -1);
}
