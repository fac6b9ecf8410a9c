// The JSON that status.cpp writes, and the values derived from it. Used only by the type checker.
type Severity = "critical" | "warning" | "";
type Format = (value: number) => string;
type NumberFields = Record<string, number>;
type WithRate<Row> = Row & { rate: NumberFields };
type Diagnostic = { severity: Severity; text: string };
type Column<Row> = [heading: string, content: (row: Row) => string | Node, style?: string];

type CacheNode = {
  name: string;
  address: string;
  up: boolean;
  share: number;
  coalesced: number;
  // These are absent if the node did not reply to `stats`.
  items?: number;
  bytes?: number;
  limit_bytes?: number;
  connections?: number;
  max_connections?: number;
};

type Route = { name: string; pool: string } & NumberFields;

type Status = {
  version: string;
  started: number;
  time: number;
  connections: number;
  max_connections: number;
  rejected: number;
  login_failures: number;
  buffer_bytes: number;
  memory_limit: number;
  first_bound_us: number;
  latency: number[];
  pools: { name: string; nodes: CacheNode[]; discovery_fails: boolean }[];
  routes: Route[];
  patterns: { name: string; help: string }[];
  show_keys: boolean;
  hot_keys: { key: string; rate: number }[];
  reload: { errors: string[]; time: number; attempts: number; needs_restart: string };
};

type Rates = {
  total: NumberFields;
  routes: WithRate<Route>[];
  nodes: WithRate<CacheNode & { pool: string }>[];
};
