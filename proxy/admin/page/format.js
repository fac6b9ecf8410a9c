// Number formatting. An unknown value (undefined or NaN) is shown as a dash.

/** @param {Format} format */
function withUnknownAsDash(format) {
  return (value = NaN) => (Number.isFinite(value) ? format(value) : "–");
}

/** @param {number} step @param {string[]} units */
function makeUnitFormat(step, units) {
  return withUnknownAsDash((value) => {
    let unit = 0;
    for (; value >= step && unit < units.length - 1; ++unit) value /= step;
    return `${Number(value.toPrecision(3))} ${units[unit]}`;
  });
}

const compactFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});
const formatCount = withUnknownAsDash((value) =>
  value >= 1e4 ? compactFormat.format(value) : `${Number(value.toFixed(value < 10 ? 1 : 0))}`,
);
const formatPercent = withUnknownAsDash((ratio) => `${Number((ratio * 100).toFixed(1))}%`);
const formatBytes = makeUnitFormat(1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatMicroseconds = makeUnitFormat(1000, ["µs", "ms", "s"]);

/** @param {number} milliseconds */
function formatDuration(milliseconds) {
  const seconds = Math.max(milliseconds / 1000, 0);
  const units = Object.entries({ d: 86400, h: 3600, min: 60 });
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}
