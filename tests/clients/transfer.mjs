// Uploads files on a phone's screen, through one break in the connection, and downloads the first again.
// Arguments: the MCP URL, and the files.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { PHONE, launch, look, strictPage } from "./browser.mjs";

const [mcp, ...files] = process.argv.slice(2);

async function linkTo(direction, path) {
  const params = { name: "transfer_file", arguments: { path, direction } };
  const response = await fetch(mcp, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  });
  return (await response.json()).result.content[0].text.match(/https:\S+/)[0];
}

// Chromium opens no file whose name its locale lacks.
process.env.LC_ALL = "C.UTF-8";
const browser = await launch();
const page = await strictPage(browser, { ...PHONE, ignoreHTTPSErrors: true });
await page.goto(await linkTo("upload", "inbox"));
await page.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
await page.getByRole("button", { name: "Sign in" }).click();

const pastTheStart = (url) => Number(url.searchParams.get("offset")) > 10 << 20;
await page.route(pastTheStart, (route) => route.abort("internetdisconnected"));
const chooser = page.waitForEvent("filechooser");
await page.getByRole("button", { name: "Choose files" }).click();
await (await chooser).setFiles(files);
await page.getByText("Waiting for the connection").waitFor();
assert.ok(await page.locator("progress").first().evaluate((bar) => bar.value > 0 && bar.value < 1));
await look(page, "upload-waiting");
await page.unroute(pastTheStart);
await page.locator("li:last-child").getByText(/saved/i).waitFor({ timeout: 500_000 });
await look(page, "upload-done");
console.log((await page.locator("li small").allTextContents()).join("\n"));

await page.goto(await linkTo("download", `inbox/${basename(files[0])}`));
await look(page, "download");
const started = page.waitForEvent("download");
await page.getByRole("link", { name: "Download" }).click();
const download = await started;
assert.equal(await download.failure(), null);
const hash = createHash("sha256");
for await (const piece of createReadStream(await download.path())) hash.update(piece);
console.log(`${download.suggestedFilename()} ${hash.digest("hex")}`);
await browser.close();
