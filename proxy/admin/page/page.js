// Polls status.json and renders it. Data from the sidecar is inserted as text, never as HTML.
const RATE_WINDOW_MS = 10e3;
const MAX_DIAGNOSTICS = 8;
/** @param {string} selector */
const selectElement = (selector) => /** @type {Element} */ (document.querySelector(selector));
/** @template Item @param {Item[]} items @param {(item: Item) => number} getValue */
const sum = (items, getValue) => items.reduce((total, item) => total + getValue(item), 0);
/** @param {Status} status */
const getAllNodes = (status) =>
  status.pools.flatMap((pool) => pool.nodes.map((node) => ({ ...node, pool: pool.name })));

/** @type {Status[]} */
let recentStatuses = [];
/** @type {NumberFields[]} */
let points = [];

/** @param {string} tag @param {string} text */
function createElement(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** @param {any} old @param {any} now @param {number} seconds @returns {NumberFields} */
function computeRates(old, now, seconds) {
  return Object.fromEntries(
    Object.keys(now).map((field) => [field, Math.max(now[field] - old[field], 0) / seconds]),
  );
}

/**
 * Adds `rate` to each row: the increase per second of each of its counters.
 * @template {{pool: string, name: string}} Row
 * @param {Row[]} rows @param {Row[]} earlier @param {number} seconds
 */
function addRates(rows, earlier, seconds) {
  /** @param {Row} row */
  const getRowId = (row) => JSON.stringify([row.pool, row.name]);
  const before = new Map(earlier.map((row) => [getRowId(row), row]));
  return rows.map((row) => ({
    ...row,
    rate: computeRates(before.get(getRowId(row)) ?? row, row, seconds),
  }));
}

/**
 * Interpolates linearly within the bucket, as Prometheus's histogram_quantile() does.
 * @param {number[]} buckets @param {number} firstBound @param {number} fraction
 */
function estimateQuantile(buckets, firstBound, fraction) {
  let rank = fraction * sum(buckets, (size) => size);
  if (rank === 0) return NaN;
  let index = 0;
  for (; rank > buckets[index]; ++index) rank -= buckets[index];
  const low = index === 0 ? 0 : firstBound * 2 ** (index - 1);
  if (index === buckets.length - 1) return low;
  return low + ((firstBound * 2 ** index - low) * rank) / buckets[index];
}

/** @param {Status} before @param {Status} now @returns {Rates} */
function computeStatusRates(before, now) {
  const seconds = (now.time - before.time) / 1000;
  const routes = addRates(now.routes, before.routes, seconds);
  const { rejected, login_failures } = computeRates(before, now, seconds);
  /** @type {NumberFields} */
  const total = { time: now.time, rejected, login_failures };
  for (const field of ["requests", "hits", "misses", "errors", "loads_avoided"]) {
    total[field] = sum(routes, (route) => route.rate[field]);
  }
  const buckets = now.latency.map((size, index) => Math.max(size - before.latency[index], 0));
  total.median = estimateQuantile(buckets, now.first_bound_us, 0.5);
  total.p99 = estimateQuantile(buckets, now.first_bound_us, 0.99);
  total.ratio = total.hits / (total.hits + total.misses);
  return { routes, total, nodes: addRates(getAllNodes(now), getAllNodes(before), seconds) };
}

/** @param {Diagnostic[]} diagnostics */
function showHealthSummary(diagnostics) {
  const severity = diagnostics[0]?.severity || "good";
  const headlines = { good: "Healthy", warning: "Needs attention", critical: "Unhealthy" };
  const items = diagnostics
    .slice(0, MAX_DIAGNOSTICS)
    .map(({ text, severity }) => createElement("li", text, severity));
  if (diagnostics.length > items.length) {
    items.push(createElement("li", `${diagnostics.length - items.length} more`));
  }
  document.title = `${headlines[severity]} · mcsidecar`;
  selectElement("#summary").className = severity;
  selectElement("#headline").textContent = headlines[severity];
  selectElement("#diagnostics").replaceChildren(...items);
}

/** @param {Status} status @param {NumberFields} total */
function showTiles(status, total) {
  /**
   * @param {string} id @param {string} value @param {string} detail
   * @param {Record<string, string>} lines @param {Format} format
   */
  const showTile = (id, value, detail, lines, format) => {
    selectElement(`#${id} b`).textContent = value;
    selectElement(`#${id} span`).textContent = detail;
    drawChart(selectElement(`#${id} svg`), points, lines, format);
  };
  const { requests, errors, ratio, misses, p99, median } = total;
  /** @type {Record<string, string>} */
  const errorLine = points.some((point) => point.errors > 0) ? { errors: "error" } : {};
  const avoided = sum(status.routes, (route) => route.loads_avoided);
  showTile(
    "rate",
    formatCount(requests),
    `${formatCount(errors)} failing`,
    { ...errorLine, requests: "" },
    formatCount,
  );
  showTile(
    "ratio",
    formatPercent(ratio),
    `${formatCount(misses)} misses/s`,
    { ratio: "" },
    formatPercent,
  );
  const latencies = { median: "secondary", p99: "" };
  showTile(
    "latency",
    formatMicroseconds(p99),
    `median ${formatMicroseconds(median)}`,
    latencies,
    formatMicroseconds,
  );
  const formatPerSecond = withUnknownAsDash((rate) => `${formatCount(rate)}/s`);
  const currentRate = `${formatPerSecond(total.loads_avoided)} now`;
  showTile("avoided", formatCount(avoided), currentRate, { loads_avoided: "" }, formatPerSecond);
}

/** @param {string} text @param {number} ratio */
function createGaugeCell(text, ratio, severity = "") {
  const cell = createElement("td", text, severity);
  const bar = cell.appendChild(createElement("span", "", "bar"));
  bar.style.setProperty("--fill", `${100 * (ratio || 0)}%`);
  return cell;
}

/**
 * @template Row
 * @param {string} id @param {Row[]} rows @param {string} emptyText @param {Column<Row>[]} columns
 */
function showTable(id, rows, emptyText, columns) {
  /** @param {Node[]} cells */
  const createRow = (cells) => {
    const element = createElement("tr", "");
    element.append(...cells);
    return element;
  };
  /** @param {string | Node} content */
  const createCell = (content, style = "") =>
    content instanceof Node ? content : createElement("td", content, style);
  const table = selectElement(`#${id}`);
  if (rows.length === 0) {
    return table.replaceChildren(createRow([createElement("th", emptyText, "left")]));
  }
  table.replaceChildren(
    createRow(columns.map(([heading, , style]) => createElement("th", heading, style && "left"))),
    ...rows.map((row) =>
      createRow(columns.map(([, getContent, style]) => createCell(getContent(row), style))),
    ),
  );
}

/** @param {Rates["nodes"]} nodes */
function showNodes(nodes) {
  /** @param {Format} format */
  const createUsageCell = (format, used = 0, limit = 0) =>
    limit
      ? createGaugeCell(
          `${format(used)} of ${format(limit)}`,
          used / limit,
          getUsageSeverity(used, limit),
        )
      : "–";
  /** @param {CacheNode} node */
  const createNameCell = (node) =>
    Object.assign(createElement("td", node.name, "code"), { title: node.address });
  /** @param {CacheNode} node */
  const createStateCell = ({ up }) =>
    up ? createElement("td", "up", "state good") : createElement("td", "down", "state critical");
  showTable("nodes", nodes, "None.", [
    ["Node", createNameCell, "code"],
    ["Pool", (node) => node.pool, "left"],
    ["State", createStateCell, "left"],
    ["Share of keys", (node) => createGaugeCell(formatPercent(node.share), node.share)],
    ["Requests/s", (node) => formatCount(node.rate.requests)],
    ["Items", (node) => formatCount(node.items)],
    ["Memory", (node) => createUsageCell(formatBytes, node.bytes, node.limit_bytes)],
    ["Connections", (node) => createUsageCell(formatCount, node.connections, node.max_connections)],
    ["Evictions/s", (node) => formatCount(node.rate.evictions)],
  ]);
}

/** @param {Rates["routes"]} routes */
function showRoutes(routes) {
  /** @param {WithRate<Route>} route */
  const createHitRatioCell = ({ rate }) => {
    const ratio = rate.hits / (rate.hits + rate.misses);
    return createGaugeCell(formatPercent(ratio), ratio, getHitRatioSeverity(rate));
  };
  showTable("routes", routes, "None.", [
    ["Keys", (route) => route.name, "code"],
    ["Pool", (route) => route.pool, "left"],
    ["Requests/s", ({ rate }) => formatCount(rate.requests)],
    ["Hit ratio", createHitRatioCell],
    ["Writes/s", ({ rate }) => formatCount(rate.writes)],
    [
      "Errors/s",
      ({ rate }) => createElement("td", formatCount(rate.errors), rate.errors ? "critical" : ""),
    ],
    ["Mean latency", ({ rate }) => formatMicroseconds(rate.nanoseconds / rate.requests / 1000)],
    ["Loads avoided", (route) => formatCount(route.loads_avoided)],
  ]);
}

/** @param {Status} status @param {Rates} rates */
function showDetails(status, rates) {
  const { hot_keys: keys, reload } = status;
  showTable("hot-keys", keys, "No hot keys.", [
    ["Key", (hot) => hot.key, "code"],
    ["Requests/s", (hot) => createGaugeCell(formatCount(hot.rate), hot.rate / keys[0].rate)],
  ]);
  const masking = status.show_keys ? "" : "Keys are masked; show_keys reveals them.";
  selectElement("#masking").textContent = masking;

  /** @type {[string, number][]} */
  const patternCounts = status.patterns.map(({ name, help }) => [
    help,
    sum(status.routes, (r) => r[name]),
  ]);
  patternCounts.push([
    "Reads coalesced with another read of the same key.",
    sum(rates.nodes, (node) => node.coalesced),
  ]);
  showTable(
    "patterns",
    patternCounts.filter(([, eventCount]) => eventCount > 0),
    "Nothing yet.",
    [
      ["What", ([help]) => help.replace(/\.$/, ""), "prose"],
      ["Since the start", ([, eventCount]) => formatCount(eventCount)],
    ],
  );

  const outcome = reload.errors.length > 0 ? "was refused" : "took effect";
  selectElement("#reload").textContent = reload.attempts
    ? `The last reload, ${formatDuration(status.time - reload.time)} ago, ${outcome}.`
    : "No reload since the start.";
  selectElement("#about").textContent =
    `${status.version} · up ${formatDuration(status.time - status.started)} · ` +
    `${formatCount(status.connections)} clients · ${formatBytes(status.buffer_bytes)} of buffers`;
}

/** @param {Status} status */
function showStatus(status) {
  if (recentStatuses.at(-1)?.started !== status.started) recentStatuses = [];
  const step = computeStatusRates(recentStatuses.at(-1) ?? status, status).total;
  points = [...points, step].filter(({ time }) => time >= status.time - MAX_CHART_SPAN_MS);
  recentStatuses = [
    ...recentStatuses.filter(({ time }) => time >= status.time - RATE_WINDOW_MS),
    status,
  ];
  const rates = computeStatusRates(recentStatuses[0], status);
  showHealthSummary(findDiagnostics(status, rates));
  showTiles(status, rates.total);
  showNodes(rates.nodes);
  showRoutes(rates.routes);
  showDetails(status, rates);
}

async function pollStatus() {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 5000);
  const status = await fetch("status.json", { signal: controller.signal })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(pollStatus, 1000);
  document.body.classList.toggle("unreachable", !status);
  if (status) return showStatus(status);
  showHealthSummary([
    { severity: "critical", text: "The sidecar does not answer. These figures are stale." },
  ]);
}

pollStatus();
