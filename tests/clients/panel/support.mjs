// Opens the panel, moves around in it as a person would, and plays the clients and the command line.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { promisify } from "node:util";
import { look, PHONE, strictPage } from "../browser.mjs";

export const WIDE = { width: 1180, height: 760 };
export const GATE = `http://127.0.0.1:${process.env.GATEKEEPER_PORT}`;
export const SHARED = resolve("shared");
export const CONFIG = resolve(process.env.HOME, ".edgeward/config.toml");

export const read = (path) => readFileSync(resolve(SHARED, path), "utf8");

export function write(path, text) {
  mkdirSync(dirname(resolve(SHARED, path)), { recursive: true });
  writeFileSync(resolve(SHARED, path), text);
}

export const edgeward = async (...args) => (await promisify(execFile)(process.env.EDGEWARD, args)).stdout.trim();

/** Whatever its exit code. */
export const json = async (...args) => JSON.parse(await edgeward("--json", ...args).catch((error) => error.stdout));

/** Calls tools with a token, and gives their text. */
export const caller = (token) => async (name, args) => {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args ?? {} } });
  const response = await fetch(`${GATE}/mcp`, { method: "POST", headers, body });
  return response.ok ? (await response.json()).result.content[0].text : `HTTP ${response.status}`;
};

export const newClient = async (name, ...flags) => caller(await edgeward("token", "create", name, ...flags));

/** What a person does with the app in this page. */
export function hands(page) {
  page.on("dialog", () => assert.fail("a client's script ran"));
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  const dialog = page.getByRole("dialog").last();
  return {
    page,
    button,
    dialog,
    press: (name, within) => button(name, within).click(),
    confirm: (name) => button(name, dialog).click(),
    see: (text, within = page) => within.getByText(text).first().waitFor(),
    card: (name) => page.getByRole("region", { name, exact: true }),
    row: (text) => page.locator("li:not([inert])", { hasText: text }),
    async go(name, tab) {
      await page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();
      await page.getByRole("heading", { name, level: 1 }).waitFor();
      if (tab) {
        const link = page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name: tab, exact: true });
        await link.click();
        await link.and(page.locator("[aria-current]")).waitFor();
      }
      await page.waitForFunction(() => !document.querySelector(".loading"));
    },
    async copy(label) {
      await page.evaluate(() => navigator.clipboard.writeText(""));
      await button(`Copy ${label}`).click();
      return (await page.waitForFunction(() => navigator.clipboard.readText())).jsonValue();
    },
  };
}

/** On the machine. */
export async function openPanel(browser) {
  const link = await edgeward("panel");
  const page = await strictPage(browser, { viewport: WIDE, permissions: ["clipboard-read", "clipboard-write"] });
  page.on("request", (request) => assert.ok(/^(data|blob):/.test(request.url()) || request.url().startsWith(new URL(link).origin), request.url()));
  await page.goto(link);
  await page.getByRole("region", { name: "State" }).waitFor();
  return { link, ...hands(page) };
}

/** Looks at what the page shows now, at both sizes, in light and dark. */
export async function lookEveryWay(page, name) {
  const before = page.viewportSize();
  await page.waitForFunction(() => !document.querySelector(".loading"));
  assert.equal(await page.locator("body :is(script, b, i, u, img[src=x])").count(), 0, name);
  assert.doesNotMatch(await page.locator("body").innerText(), /undefined|\[object|NaN|hunter2/, name);
  for (const [size, viewport] of Object.entries({ narrow: PHONE.viewport, wide: WIDE })) {
    await page.setViewportSize(viewport);
    // Colours move nothing, so the dark is only for pictures.
    for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : ["light"]) {
      await page.emulateMedia({ colorScheme });
      await look(page, `${name}-${size}-${colorScheme}`.toLowerCase().replaceAll(" ", "-"));
    }
  }
  await page.setViewportSize(before);
}
