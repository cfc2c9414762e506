// What each client did, as runs of work that can be read and taken back.

/** @import { AuditRow, Run, RunDetails } from "../types.js" */
import { h } from "preact";
import { useState } from "preact/hooks";
import { read } from "../api.js";
import { count, dotted, duration, lastName, prose, when } from "../format.js";
import { live } from "../live.js";
import { button } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { actions, badge, card, code, hint, icon, named, outcomeOf } from "../ui/parts.js";
import { comparison } from "./diff.js";
import { undo } from "./undo.js";

const STEP = 20;

/**
 * The address of the run that a client was in at some moment.
 * @param {string} grant
 * @param {string} at
 */
export const runAddress = (grant, at) => `#activity/runs/${grant}/${at}`;

/** @param {string[]} address */
export const runs = ([grant, at]) => (at ? oneRun(grant, at) : h(AllRuns, {}));

/** @param {Run} run */
const extent = ({ commands, changes }) => [changes > 0 && count(changes, "change"), commands > 0 && count(commands, "command"), changes + commands === 0 && "nothing was changed or run"];

/** @param {Run} run */
const undoneBadge = ({ changes, undone }) => undone > 0 && badge(undone === changes ? "Undone" : `${undone} undone`);

/** @param {Run[]} runs */
export function runList(runs) {
  return list(runs, "No client has changed a file or run a command yet.", (run) => ({
    key: `${run.grant} ${run.started}`,
    href: runAddress(run.grant, run.started),
    title: [named(run.client), undoneBadge(run)],
    detail: [h("div", {}, dotted(when(run.ended), ...extent(run))), run.paths.length > 0 && code(run.paths.map(lastName).join(", "))],
  }));
}

function AllRuns() {
  const [limit, setLimit] = useState(STEP);
  const region = live(
    () => read("runs.list", { limit }),
    ({ runs, has_older }) => [runList(runs), has_older && actions(button("Show older", () => setLimit(limit + STEP)))],
    { inputs: [limit] },
  );
  return card("Runs", "A run is one client's commands and changes, until it is idle for ten minutes.", region);
}

/** @param {AuditRow} row */
function describeCommand(row) {
  const { id, subject, at, duration_us, reason } = row;
  return { key: id, title: [code(subject), row.outcome !== "ok" && outcomeOf(row)], detail: dotted(when(at), duration_us !== null && duration(duration_us / 1000), reason && prose(reason)) };
}

/** @param {RunDetails} details */
function drawRun({ run, commands, changes, standing }) {
  const takeBack = async () => (await undo(standing)) && `Undid ${count(standing.length, "change")} by ${run.client}.`;
  const summary = h(
    "section",
    { class: "card", "aria-label": "Run" },
    h("div", { class: "title" }, h("h2", {}, named(run.client)), undoneBadge(run)),
    h("p", { class: "hint" }, dotted(when(run.started), ...extent(run))),
    standing.length > 0 && actions(button("Undo this run", takeBack, { class: "danger" })),
    run.undone > 0 && h("p", { class: "hint" }, "To bring it back, undo the undo under ", h("a", { href: "#activity/changes" }, "Changes"), "."),
    standing.length > 0 && commands.length > 0 && hint("This puts files back. It can't recall what a command sent or pushed."),
  );
  return [summary, changes.length > 0 && card("Files", "", comparison(changes)), commands.length > 0 && card("Commands", "", list(commands, "", describeCommand))];
}

/**
 * @param {string} grant
 * @param {string} at
 */
function oneRun(grant, at) {
  return [h("a", { class: "back", href: "#activity/runs" }, icon("back"), "All runs"), live(() => read("runs.show", { grant, at }), drawRun)];
}
