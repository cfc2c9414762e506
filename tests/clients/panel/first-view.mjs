// The first view from outside, with nothing cached and no connection open, over a slow link.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { launch, PHONE, strictPage } from "../browser.mjs";

const ROUND_TRIP_MS = 150;
const BYTES_PER_MS = 1_600_000 / 8 / 1000;
/** With three round trips to connect and fetch the page, and two for its files and data, this leaves time to draw. */
const MAX_BYTES = 60_000;

const [host, address] = process.argv.slice(2);

/** One direction, which all connections share. Gives when data that is sent at `start` arrives. */
function direction() {
  let freeAt = 0;
  return (start, bytes) => (freeAt = Math.max(freeAt, start) + bytes / BYTES_PER_MS) + ROUND_TRIP_MS / 2;
}

function delay(from, to, arrival, opensAt) {
  let last = Promise.resolve();
  const later = (bytes, deliver) => {
    const at = arrival(Math.max(performance.now(), opensAt), bytes);
    last = last.then(() => new Promise((resolve) => setTimeout(resolve, at - performance.now()))).then(deliver);
  };
  from.on("data", (data) => later(data.length, () => to.write(data)));
  from.on("error", () => {}).on("close", () => later(0, () => to.destroy()));
}

const [up, down] = [direction(), direction()];
const link = net.createServer({ noDelay: true }, (near) => {
  const far = net.connect({ port: 443, host: address, noDelay: true });
  // TCP's own handshake takes a round trip.
  delay(near, far, up, performance.now() + ROUND_TRIP_MS);
  delay(far, near, down, 0);
});
await once(link.listen(0, "127.0.0.1").unref(), "listening");
const browser = await launch(`--host-resolver-rules=MAP ${host} 127.0.0.1:${link.address().port}`, "--ignore-certificate-errors");

const signingIn = await strictPage(browser, PHONE);
await signingIn.goto(`https://${host}/owner`);
await signingIn.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
await signingIn.getByLabel("Passphrase").press("Enter");
await signingIn.getByRole("region", { name: "State" }).waitFor();
const storageState = await signingIn.context().storageState();
await signingIn.context().close();

const page = await strictPage(browser, { ...PHONE, storageState });
await page.addInitScript(() => {
  const note = () => (window.shownAt ??= document.querySelector(".hero") ? performance.now() : undefined);
  new MutationObserver(note).observe(document, { childList: true, subtree: true });
});
await page.goto(`https://${host}/owner`);
const shownAt = await (await page.waitForFunction(() => window.shownAt)).jsonValue();
const loaded = await page.evaluate(() => performance.getEntries().filter((entry) => entry.responseEnd < window.shownAt).map((entry) => entry.toJSON()));

const reads = loaded.filter(({ name }) => name.includes("/api/") && !name.endsWith("events.wait"));
const firstAnswer = Math.min(...reads.map(({ responseEnd }) => responseEnd));
for (const name of ["status", "approvals.list", "health", "runs.list"]) assert.ok(reads.find((read) => read.name.endsWith(name)).startTime < firstAnswer, name);
const bytes = loaded.reduce((sum, { transferSize }) => sum + transferSize, 0);
assert.ok(bytes < MAX_BYTES, `${bytes} bytes`);

console.log(`First view over ${loaded[0].nextHopProtocol}: ${Math.round(shownAt)} ms, ${bytes} bytes`);
await browser.close();
process.exit();
