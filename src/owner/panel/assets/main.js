// Signs in, shows the page that the address names, and keeps the frame around it current.

/** @import { Content, Icon } from "./dom.js" */
import { link, perform, useSignInLink } from "./api.js";
import { fill, h, icon, part } from "./dom.js";
import { keepRefreshing, live } from "./live.js";
import { access } from "./pages/access.js";
import { activity } from "./pages/activity.js";
import { connect } from "./pages/connect.js";
import { edge } from "./pages/edge.js";
import { home, STATES } from "./pages/home.js";
import { approvals } from "./sections/approvals.js";
import { badge, button, card, copyField } from "./widgets.js";

/** @type {{ name: Icon, title: string, draw: (tab?: string) => Content }[]} */
const PAGES = [
  { name: "home", title: "Home", draw: home },
  { name: "edge", title: "Edge", draw: edge },
  { name: "connect", title: "Connect", draw: connect },
  { name: "access", title: "Access", draw: access },
  { name: "activity", title: "Activity", draw: activity },
];

function drawPage() {
  const [name, tab] = location.hash.slice(1).split("/");
  const page = PAGES.find((page) => page.name === name) ?? PAGES[0];
  document.title = `${page.title} · edgeward`;
  document.body.classList.toggle("away", Boolean(link.trouble));
  const links = PAGES.map(({ name, title }) => h("a", { href: `#${name}`, "aria-current": name === page.name && "page" }, icon(name), title));
  fill(part("header nav"), links);
  fill(part("main"), link.trouble ? away() : [h("h1", {}, page.title), h("div", { class: "stack" }, page.draw(tab))]);
}

function away() {
  if (link.trouble === "stopped") {
    return card("edgeward is not running", "Start it again. It then prints a new link to this panel.", copyField("Command", "edgeward"));
  }
  return card("Sign in", "A link works once. Run this on the machine for a new one.", copyField("Command", "edgeward panel"));
}

function stateAndBrake() {
  const load = () => perform("status").then(({ state, paused }) => ({ state, paused }));
  return live(load, ({ state, paused }) => [
    paused ? badge("Paused", "warn") : badge(STATES[state].label, STATES[state].tone),
    button(paused ? "Resume" : "Pause", () => perform("pause", { paused: !paused }), { "data-key": "brake", title: "Pausing ends running tasks, and refuses every tool call" }),
  ]);
}

async function navigate() {
  await useSignInLink();
  const wasOnTab = document.activeElement?.closest(".tabs");
  drawPage();
  (part(wasOnTab ? ".tabs [aria-current]" : "main") ?? part("main")).focus({ preventScroll: true });
  if (!wasOnTab) scrollTo(0, 0);
}

await useSignInLink();
drawPage();
fill(part("#state"), stateAndBrake());
fill(part("#alerts"), approvals());
addEventListener("hashchange", navigate);
link.addEventListener("change", drawPage);
void keepRefreshing();
