// Parts of a page that follow the instance.

/** @import { Content } from "./dom.js" */
import { link } from "./api.js";
import { fill, h } from "./dom.js";

const FOCUSABLE = "a, button, input, select";

/** @type {Map<HTMLElement, (force?: boolean) => Promise<void>>} */
const regions = new Map();

/**
 * Draws again only when the data has changed, and keeps the keyboard's place when it does.
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Content} draw
 */
export function live(load, draw) {
  const region = h("div", { class: "live" });
  let shown = "";
  let newest = 0;
  const update = async (force = false) => {
    const mine = ++newest;
    try {
      const data = await load();
      // Drawing would close an open list of choices.
      const choosing = !force && region.querySelector("select:focus");
      if (mine !== newest || choosing || (shown === JSON.stringify(data) && !force)) return;
      shown = JSON.stringify(data);
      const controls = () => /** @type {HTMLElement[]} */ ([...region.querySelectorAll(FOCUSABLE)]);
      const focused = controls().find((control) => control === document.activeElement);
      fill(region, draw(data));
      if (focused) controls().find((control) => nameOf(control) === nameOf(focused))?.focus({ preventScroll: true });
    } catch (error) {
      if (mine !== newest || link.trouble) return;
      shown = "";
      fill(region, h("p", { class: "fault", role: "alert" }, messageOf(error)));
    }
  };
  regions.set(region, update);
  void update();
  return region;
}

/** @param {HTMLElement} control */
function nameOf(control) {
  return control.dataset.key ?? control.getAttribute("aria-label") ?? control.textContent;
}

/** @param {unknown} error */
export function messageOf(error) {
  const message = error instanceof Error ? error.message : String(error);
  return message.replace(/^[a-z](?=[a-z']* )(?!dgeward)/, (letter) => letter.toUpperCase());
}

export async function refresh(force = false) {
  for (const region of regions.keys()) if (!region.isConnected) regions.delete(region);
  await Promise.all([...regions.values()].map((update) => update(force)));
}

export async function keepRefreshing() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1500));
    if (!document.hidden) await refresh();
  }
}
