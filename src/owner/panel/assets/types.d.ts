// What the owner's operations return. Each type mirrors one in src/owner.

export type State = "not_configured" | "blocked" | "needs_attention" | "ready" | "verified";
export type EdgeKind = "funnel" | "cloudflare" | "quick" | "acme" | "openai" | "external" | "local";
export type Mark = "passed" | "warned" | "failed" | "unchecked";

export interface Finding {
  code: string;
  severity: "error" | "warning" | "info";
  message: string;
  remedy: string;
}

export interface Edge {
  kind: EdgeKind;
  source: "flag" | "env" | "saved" | "default";
  origin: string | null;
  phase: "starting" | "up" | "failing" | "blocked" | "off";
}

export interface Report {
  state: State;
  edge: Edge;
  findings: Finding[];
}

export interface Status extends Report {
  url: string;
  local_url: string;
  next_step: string;
  paused: boolean;
  clients: number;
  approvals_waiting: number;
}

export interface ProbeStage {
  step: "url" | "dns" | "tcp" | "tls" | "edge" | "oauth";
  mark: Mark;
  ms: number | null;
  detail: string;
}

export interface Checkup extends Report {
  checks: { name: string; mark: Mark; detail: string }[];
  stages: ProbeStage[];
  by_hand: string[];
}

export interface Slice {
  from: string;
  up_ms: number;
  down_ms: number;
  latency_ms: number | null;
  cause: string | null;
}

export type Incident = { at: string } & (
  | { kind: "start" | "restart" }
  | { kind: "repair"; repair: "reapply" | "toggle" | "restart"; cause: string; done: boolean }
);

export interface History {
  availability: number | null;
  slices: Slice[];
  incidents: Incident[];
}

export interface Health {
  last_probe: { stages: ProbeStage[] } | null;
  history: History;
}

export interface Credentials {
  url: string;
  client_id: string;
  client_secret: string;
  passphrase: string;
}

export interface Attempt {
  client: string;
  reached: string;
  at: string;
  refusal: { step: string; reason: string; callback: string | null } | null;
}

export interface Guide {
  qr_code: string;
  instructions: string;
  local_clients: { client: string; place: string; text: string }[];
  attempts: Attempt[];
}

export interface Client {
  id: string;
  kind: "oauth" | "token" | "bridge";
  name: string;
  profile: string;
  folders: string[];
  twins: string[];
  created: string;
  last_used: string | null;
  expires: string | null;
  state: "active" | "expired" | "revoked" | "old_url";
}

export interface Folder {
  path: string;
  read_only: boolean;
  available: boolean;
  source: "launch" | "saved" | "default";
}

export interface Rights {
  network?: boolean;
  read_only?: boolean;
  unconfined?: boolean;
}

export interface Commands {
  commands: (Rights & { prefix?: string; scripts?: string; exact?: boolean })[];
  defaults: string[];
  confinement: { sandboxed: boolean; detail: string; gaps: string[] };
}

export interface Recipe extends Rights {
  id: string;
  description: string;
  enabled: boolean;
  from_catalogue: boolean;
  destructive: boolean;
}

export interface Provider {
  name: string;
  source: string;
  state: "off" | "starting" | "ready" | "down" | "blocked";
  fault: string | null;
  served: number;
  held_back: number;
  digest: string;
  tools: { tool: string; description: string; allowed: boolean; read_only: boolean; flagged: boolean; difference: string[] }[];
}

export interface Task {
  id: string;
  command: string;
  cwd: string;
  started: string;
  ending: { outcome: { kind: string; success?: boolean } } | null;
  state: string;
  output: string | null;
}

export interface Change {
  id: string;
  at: string;
  author: string;
  action: string;
  path: string;
  moved_from: string | null;
  undoes: string | null;
  undone_by: string | null;
}

export interface Approval {
  id: string;
  client: string;
  operation: string | null;
  expires: string;
  command: string;
  rights: Rights;
  cwd: string;
  /** Set if a file tool asks. */
  change?: { why: string; diff: string };
}

export interface AuditRow {
  id: number;
  at: string;
  who: string;
  edge: string;
  action: string;
  subject: string;
  outcome: "ok" | "failed" | "refused" | "started";
  duration_us: number | null;
  flagged: boolean;
}

export interface Operations {
  "approvals.answer": unknown;
  "approvals.list": { approvals: Approval[]; standing: Approval[] };
  audit: AuditRow[];
  callbacks: { callbacks: string[] };
  "changes.list": { changes: Change[]; has_older: boolean };
  "changes.show": { diff: string };
  "changes.undo": unknown;
  "clients.change": unknown;
  "clients.list": { clients: Client[] };
  "commands.add": unknown;
  "commands.list": Commands;
  "commands.remove": unknown;
  "connect.guide": Guide;
  credentials: Credentials;
  doctor: Checkup;
  "edge.pick": { edge: Edge; outranked: boolean; previous_origin: string | null; abandoned_proxy: string | null };
  "folders.add": unknown;
  "folders.list": { folders: Folder[] };
  "folders.remove": { still_inside: string | null };
  health: Health;
  "operations.list": { operations: Recipe[] };
  "operations.switch": unknown;
  pause: unknown;
  preview: string | null;
  "providers.accept": unknown;
  "providers.add_typed": Provider;
  "providers.list": { providers: Provider[] };
  "providers.remove": unknown;
  "providers.tools": unknown;
  status: Status;
  "tasks.cancel": unknown;
  "tasks.list": { tasks: Task[] };
  "tasks.show": Task;
  "token.create": { token: string };
}
