// The audit's newest rows, with filters and export.

/** @import { AuditRow } from "../types.js" */
/** @import { Tone } from "../widgets.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { duration, when } from "../format.js";
import { live, refresh } from "../live.js";
import { badge, button, card, empty, select } from "../widgets.js";

const SHOWN = 100;
const PAGE = 5000;
const KINDS = { "": "All kinds", call: "Calls", sign_in: "Sign-ins", owner: "Your changes", repair: "Repairs" };
const OUTCOMES = { "": "All outcomes", ok: "Succeeded", refused: "Refused", failed: "Failed", flagged: "Flagged" };
/** @type {Record<AuditRow["outcome"], Tone>} */
const TONES = { ok: "good", refused: "warn", failed: "bad", started: "plain" };

export function audit() {
  const update = () => refresh();
  const text = h("input", { type: "search", placeholder: "Client, tool, path or command", "aria-label": "Search the audit", input: update });
  const kind = select(KINDS, "", { "aria-label": "Kind", change: update });
  const outcome = select(OUTCOMES, "", { "aria-label": "Outcome", change: update });
  const filter = () => {
    const flagged = outcome.value === "flagged";
    return { text: text.value || null, kind: kind.value || null, outcome: (!flagged && outcome.value) || null, flagged };
  };
  return card(
    "Audit",
    `The newest ${SHOWN} rows that match. Export gives all of them, as JSON Lines.`,
    h("div", { class: "filters" }, text, kind, outcome, button("Export", () => download(filter()))),
    live(() => perform("audit", { ...filter(), limit: SHOWN }), table),
  );
}

/** @param {AuditRow[]} rows */
function table(rows) {
  if (!rows.length) return empty("Nothing matches.");
  const heading = ["Time", "Who", "What", "Outcome", "Took"].map((title) => h("th", { scope: "col" }, title));
  const lines = rows.toReversed().map((row) => {
    const cells = [
      when(row.at),
      [h("bdi", {}, row.who), row.edge !== "local" && h("small", {}, `through ${row.edge}`)],
      [h("strong", {}, row.action), " ", row.subject && h("code", {}, row.subject)],
      [badge(row.outcome, TONES[row.outcome]), row.flagged && badge("flagged", "warn")],
      row.duration_us !== null && duration(row.duration_us / 1000),
    ];
    return h("tr", {}, cells.map((cell) => h("td", {}, cell)));
  });
  return h("table", { class: "audit" }, h("thead", {}, h("tr", {}, heading)), h("tbody", {}, lines));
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
  h("a", { href, download: "edgeward-audit.jsonl" }).click();
  URL.revokeObjectURL(href);
}
