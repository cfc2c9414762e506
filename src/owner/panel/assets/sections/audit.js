// The audit's newest rows, with filters and export.

/** @import { AuditRow } from "../types.js" */
import { h } from "preact";
import { useState } from "preact/hooks";
import { perform, read } from "../api.js";
import { dotted, duration, prose, when } from "../format.js";
import { live } from "../live.js";
import { button, search, select } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { badge, card, code, named, outcomeOf } from "../ui/parts.js";
import { runAddress } from "./runs.js";

const SHOWN = 100;
const PAGE = 5000;
const KINDS = { "": "All kinds", call: "Calls", sign_in: "Sign-ins", owner: "Your changes", repair: "Repairs" };
const OUTCOMES = { "": "All outcomes", ok: "Succeeded", refused: "Refused", failed: "Failed", flagged: "Flagged" };
/** The tools whose calls are steps of a run. */
const WORKS = /^(run_cmd|run_operation|write_file|edit_file|undo_change|create_directory|(move|copy|delete)_\w+)$/;

/** The owner's actions, by their whole name or else by its first part. */
const DEEDS = new Map(
  Object.entries({
    approvals: "Answered a request",
    bridge: "Started a bridge",
    callbacks: "Changed the callbacks",
    changes: "Undid",
    clients: "Changed a client",
    commands: "Allowed a command",
    "commands.remove": "Removed a command",
    config: "Changed a setting",
    credentials: "Replaced the passphrase",
    desktop: "Gave or took the desktop",
    devices: "Removed a device",
    "devices.invite": "Made a link for a phone",
    door: "Turned the remote panel on or off",
    edge: "Picked an edge",
    "edge.off": "Turned the edges off",
    "edge.remove": "Removed an edge",
    "edge.uploads": "Deleted an edge's secret",
    folders: "Changed a folder",
    "folders.add": "Shared a folder",
    "folders.remove": "Stopped sharing a folder",
    network: "Allowed on the network",
    "network.close": "Closed a port",
    "network.open": "Opened a port",
    "network.remove": "Took off the network list",
    notify: "Changed the notifications",
    operations: "Switched an operation",
    passkeys: "Added a passkey",
    pause: "Set the pause",
    providers: "Changed a provider",
    "providers.add": "Added a provider",
    "providers.add_typed": "Added a provider",
    "providers.remove": "Removed a provider",
    tasks: "Cancelled a task",
    token: "Made a token",
  }),
);

export const audit = () => h(Audit, {});

function Audit() {
  const [typed, setTyped] = useState({ text: "", kind: "", outcome: "" });
  const flagged = typed.outcome === "flagged";
  const filter = { text: typed.text || null, kind: typed.kind || null, outcome: (!flagged && typed.outcome) || null, flagged };
  const filters = [
    search("Client, tool, path or command", (text) => setTyped({ ...typed, text })),
    select(KINDS, { "aria-label": "Kind", onChange: ({ target }) => setTyped({ ...typed, kind: target.value }) }),
    select(OUTCOMES, { "aria-label": "Outcome", onChange: ({ target }) => setTyped({ ...typed, outcome: target.value }) }),
    button("Export", () => download(filter)),
  ];
  const region = live(
    () => read("audit", { ...filter, limit: SHOWN }),
    (rows) => list(rows.toReversed(), "Nothing matches.", describe),
    { inputs: [typed] },
  );
  return card("Audit", `The newest ${SHOWN} rows that match. Export gives all of them, as JSON Lines.`, h("div", { class: "filters" }, filters), region);
}

/** @param {AuditRow} row */
function describe(row) {
  const { id, at, kind, who, grant, edge, action, subject, outcome, duration_us, flagged, reason } = row;
  const deed = kind === "owner" ? (DEEDS.get(action) ?? DEEDS.get(action.split(".")[0])) : kind === "sign_in" && `Sign-in: ${action}`;
  const isInRun = grant && WORKS.test(action) && (outcome === "ok" || action.startsWith("run_"));
  return {
    key: id,
    href: isInRun ? runAddress(grant, at) : undefined,
    title: [deed || action, subject && code(subject), outcome !== "ok" && outcomeOf(row), flagged && badge("flagged", "warn")],
    detail: [h("div", {}, dotted(named(who), when(at), edge !== "local" && `through ${edge}`, duration_us !== null && duration(duration_us / 1000))), reason && prose(reason)],
  };
}

/** @param {object} filter */
async function download(filter) {
  const pages = [];
  for (let after = 0, more = true; more; ) {
    const rows = await perform("audit", { ...filter, after, limit: PAGE });
    pages.push(new Blob(rows.map((row) => `${JSON.stringify(row)}\n`)));
    [after, more] = [rows.at(-1)?.id ?? after, rows.length === PAGE];
  }
  const href = URL.createObjectURL(new Blob(pages, { type: "application/jsonl" }));
  Object.assign(document.createElement("a"), { href, download: "edgeward-audit.jsonl" }).click();
  URL.revokeObjectURL(href);
}
