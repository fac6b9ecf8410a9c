// Detects problems, most severe first. The thresholds match deploy/monitoring/alerts.yaml.

/** @returns {Severity} */
function getUsageSeverity(used = NaN, limit = NaN) {
  return used / limit > 0.9 ? "critical" : used / limit > 0.8 ? "warning" : "";
}

/**
 * Below 10 reads a second, the sample is too small for a reliable ratio.
 * @param {NumberFields} rate @returns {Severity}
 */
function getHitRatioSeverity({ hits, misses }) {
  const ratio = hits + misses >= 10 ? hits / (hits + misses) : 1;
  return ratio < 0.6 ? "critical" : ratio < 0.8 ? "warning" : "";
}

/** @param {Status} status @param {Rates} rates */
function findDiagnostics(status, rates) {
  /** @type {Diagnostic[]} */
  const diagnostics = [];
  /** @param {Severity} severity @param {string} text */
  const addDiagnostic = (severity, text) => severity && diagnostics.push({ severity, text });
  /** @param {string} resource */
  const checkUsage = (resource, used = NaN, limit = NaN) =>
    addDiagnostic(
      getUsageSeverity(used, limit),
      `${resource}: ${formatPercent(used / limit)} in use.`,
    );
  /** @param {string} field */
  const findWorstRoute = (field) =>
    rates.routes.reduce((a, b) => (b.rate[field] > a.rate[field] ? b : a));

  for (const pool of status.pools) {
    if (pool.nodes.length === 0) addDiagnostic("critical", `Pool ${pool.name} has no nodes.`);
    if (pool.discovery_fails) {
      addDiagnostic("warning", `Discovery of pool ${pool.name} is failing.`);
    }
  }
  for (const node of rates.nodes) {
    if (!node.up) {
      const share = `${formatPercent(node.share)} of the keys in ${node.pool}`;
      addDiagnostic("critical", `Node ${node.name} is down. It holds ${share}.`);
    }
    if (node.rate.login_failures > 0) {
      addDiagnostic("critical", `Node ${node.name} refuses the login.`);
    }
    if (node.rate.tls_failures > 0) {
      addDiagnostic("critical", `TLS to node ${node.name} is failing.`);
    }
    checkUsage(`Memory of node ${node.name}`, node.bytes, node.limit_bytes);
    checkUsage(`Connections of node ${node.name}`, node.connections, node.max_connections);
    if (node.rate.evictions > 0) {
      const evictions = formatCount(node.rate.evictions);
      addDiagnostic("warning", `Node ${node.name} is evicting ${evictions} items a second.`);
    }
  }
  const { requests, errors, hits, misses, rejected, login_failures } = rates.total;
  if (errors > 0) {
    const route = findWorstRoute("errors");
    const text = `${formatCount(errors)} requests a second are failing, most on ${route.name}`;
    addDiagnostic(errors > requests / 100 ? "critical" : "warning", text);
  }
  if (getHitRatioSeverity(rates.total)) {
    const text = `The hit ratio is ${formatPercent(hits / (hits + misses))}.`;
    addDiagnostic(
      getHitRatioSeverity(rates.total),
      `${text} Most misses are on ${findWorstRoute("misses").name}`,
    );
  }
  if (rejected > 0) {
    addDiagnostic("critical", `${formatCount(rejected)} clients a second are rejected.`);
  }
  if (login_failures > 0) {
    addDiagnostic("warning", `${formatCount(login_failures)} logins a second are refused.`);
  }
  checkUsage("This sidecar's buffer memory", status.buffer_bytes, status.memory_limit);
  checkUsage("This sidecar's connections", status.connections, status.max_connections);
  for (const error of status.reload.errors.slice(0, 3)) {
    addDiagnostic("warning", `Reload refused: ${error}`);
  }
  if (status.reload.needs_restart) {
    addDiagnostic("warning", `A restart is needed to change: ${status.reload.needs_restart}.`);
  }
  return diagnostics.sort(
    (a, b) => Number(b.severity === "critical") - Number(a.severity === "critical"),
  );
}
