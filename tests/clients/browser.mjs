// Real Chromium, and a callback for it to land on.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { join } from "node:path";
import { chromium } from "playwright-core";

export const PHONE = { viewport: { width: 375, height: 667 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true };

export function launch(...flags) {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: [...args, ...flags] });
}

/** A page that fails the run on a script error or a breach of the page's own policy. */
export async function strictPage(browser, options = {}) {
  const page = await (await browser.newContext(options)).newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => assert.fail(error));
  page.on("console", (message) => assert.doesNotMatch(message.text(), /Content Security Policy|Trusted/i));
  return page;
}

/** Checks that nothing sticks out sideways. Saves a picture if SCREENSHOTS names a folder. */
export async function look(page, name) {
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
  assert.ok(width <= page.viewportSize().width, `${name} is ${width} px wide`);
}

/** Like Claude's, this callback redirects once more, to yet another origin. */
export async function callbackServer() {
  const visits = [];
  const server = http.createServer((request, response) => {
    if (!request.url.startsWith("/callback")) return response.end("connected");
    visits.push({ method: request.method, url: new URL(request.url, url) });
    response.writeHead(302, { location: `http://127.0.0.1:${server.address().port}/done` }).end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://localhost:${server.address().port}/callback`;
  return { url, visits };
}
