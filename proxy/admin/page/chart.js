// Line charts. The time axis grows from MIN_CHART_SPAN_MS to MAX_CHART_SPAN_MS as samples arrive.
const MIN_CHART_SPAN_MS = 15e3;
const MAX_CHART_SPAN_MS = 120e3;

/** @param {string} tag @param {Record<string, string>} attributes */
function createSvgElement(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

/**
 * Rounds up to 1, 2 or 5 times a power of ten.
 * @param {number} value
 */
function roundUpAxisLimit(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {Element} svg
 * @param {NumberFields[]} points A NaN value leaves a gap in the line.
 * @param {Record<string, string>} lines The CSS class of each field to draw.
 * @param {Format} format
 */
function drawChart(svg, points, lines, format) {
  const { width, height } = svg.getBoundingClientRect();
  const values = Object.keys(lines).flatMap((field) => points.map((point) => point[field]));
  const top = roundUpAxisLimit(Math.max(1, ...values.filter(Number.isFinite)));
  const end = points[points.length - 1].time;
  const span = Math.max(end - points[0].time, MIN_CHART_SPAN_MS);
  /** @param {number} time */
  const x = (time) => width * (1 - (end - time) / span);
  /** @param {number} value */
  const y = (value) => height - 2 - (height - 16) * (value / top);
  /** @param {string} field */
  const makePathCommands = (field) =>
    points.map((point, index) => {
      if (!Number.isFinite(point[field])) return "";
      const command = Number.isFinite(points[index - 1]?.[field]) ? "L" : "M";
      return `${command}${x(point.time).toFixed(1)} ${y(point[field]).toFixed(1)}`;
    });
  svg.replaceChildren(
    createSvgElement("path", { class: "grid", d: `M0 ${y(0)}H${width}M0 ${y(top)}H${width}` }),
    createSvgElement("text", { x: "0", y: "10" }, format(top)),
    createSvgElement(
      "text",
      { x: "100%", y: "10", "text-anchor": "end" },
      `last ${formatDuration(span)}`,
    ),
    ...Object.entries(lines).map(([field, style]) =>
      createSvgElement("path", { class: style, d: makePathCommands(field).join("") }),
    ),
  );
}
