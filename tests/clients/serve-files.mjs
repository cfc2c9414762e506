// Serves a folder on loopback, over TLS if given a certificate and its key. Logs each request.
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";

const [folder, port, cert, key] = process.argv.slice(2);
function serve({ url }, response) {
  console.log(`GET ${url}`);
  if (url === "/moved") return response.writeHead(302, { location: "/client.json" }).end();
  if (!existsSync(folder + url)) return response.writeHead(404).end();
  response.writeHead(200, { "content-type": url.endsWith(".html") ? "text/html" : "application/json" }).end(readFileSync(folder + url));
}
const server = cert ? https.createServer({ cert: readFileSync(cert), key: readFileSync(key) }, serve) : http.createServer(serve);
server.listen(port, "127.0.0.1", () => console.log("listening"));
