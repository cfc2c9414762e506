// Opens the panel, and moves around in it as a person would.
import assert from "node:assert/strict";
import { strictPage } from "./browser.mjs";

export const WIDE = { width: 1180, height: 760 };

export async function openPanel(browser, link) {
  const page = await strictPage(browser, { viewport: WIDE, permissions: ["clipboard-read", "clipboard-write"] });
  page.on("dialog", () => assert.fail("a client's script ran"));
  page.on("request", (request) => assert.ok(/^(data|blob):/.test(request.url()) || request.url().startsWith(new URL(link).origin), request.url()));
  await page.goto(link);
  await page.getByRole("region", { name: "State" }).waitFor();
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  return {
    page,
    press,
    confirm: (name) => press(name, page.getByRole("dialog")),
    see: (text) => page.getByText(text).first().waitFor(),
    async go(name, tab) {
      await page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();
      await page.getByRole("heading", { name, level: 1 }).waitFor();
      if (!tab) return;
      const link = page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name: tab });
      await link.click();
      await link.and(page.locator("[aria-current]")).waitFor();
    },
    async copy(label) {
      await page.evaluate(() => navigator.clipboard.writeText(""));
      await press(`Copy ${label}`);
      return (await page.waitForFunction(() => navigator.clipboard.readText())).jsonValue();
    },
  };
}
