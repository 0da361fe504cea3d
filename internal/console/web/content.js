// Fetches what a task wrote, checks it against the proposal, and shows it as text or as JSON.
import { open } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { jsonView, readJSON } from "./json.js";
import { hex, sha256 } from "./jws.js";

export const maxFetched = 16 << 20; // in bytes; a hub holds no larger body
const maxText = 1 << 20;

const mismatch = () => Object.assign(new Error("what came does not have the digest that the proposal names"), { refused: true });

async function fetchBytes(params, signal) {
  const bytes = new Uint8Array(await (await open("proposal/body", params, { signal })).arrayBuffer());
  return { bytes, sum: new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)) };
}

export async function fetchAttachment(ref, { name, digest }, signal) {
  const { bytes, sum } = await fetchBytes({ ...ref, attachment: name }, signal);
  if (hex(sum) !== digest) throw mismatch();
  return bytes;
}

export async function fetchBody(ref, p, signal) {
  const { bytes, sum } = await fetchBytes(ref, signal);
  if ((await writeDigest(p, sum)) !== p.digest) throw mismatch();
  return bytes;
}

// writeDigest is api.WriteDigest, with JSON as Go writes it.
function writeDigest(p, bodySum) {
  const base64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const json = (value) => JSON.stringify(value).replace(/[<>&\u2028\u2029]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const headers = Object.keys(p.headers ?? {}).sort().filter((name) => p.headers[name]?.length > 0)
    .map((name) => `${json(name)}:${json(p.headers[name].map((value) => base64(new TextEncoder().encode(value))))}`);
  return sha256(`[${json(p.method)},${json(p.url)},{${headers.join(",")}},${json(p.secret ?? "")},${json(base64(bodySum))}]`);
}

// readText returns null for what is too long, or not UTF-8. A byte-order mark stays, since it is sent too.
export function readText(bytes) {
  if (bytes.length > maxText || bytes.includes(0)) return null;
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}

// plainText folds a long text behind a button. A box that scrolls would not do: a phone hides scroll bars, and a part could pass for the whole.
export function plainText(text) {
  const start = text.slice(0, 2000).split("\n", 40).join("\n").replace(/[\r\ud800-\udbff]$/, "");
  const folded = text.length - start.length > 500;
  const shown = h("pre.preview", { tabindex: -1 }, folded ? start : text);
  const unfold = (event) => {
    fill(shown, text).focus({ preventScroll: true });
    event.currentTarget.remove();
  };
  const crlf = text.includes("\r\n") && (/(^|[^\r])\n/.test(text) ? "Some of its lines end in CRLF." : "Its lines end in CRLF.");
  return h("div.stack.tight", shown, folded && h("button", { onclick: unfold }, `Show the other ${count(text.length - start.length, "character")}`),
    h("p.soft", crlf));
}

// textView shows JSON indented, with the exact bytes a tap away.
export function textView(text) {
  const json = readJSON(text);
  if (!json) return plainText(text);
  const [indented, exact] = [jsonView(json), h("div", { hidden: "hidden" })];
  const toggle = h("button.slim", { "data-key": "exact", onclick: () => {
    if (!exact.firstChild) fill(exact, plainText(text));
    [indented.hidden, exact.hidden] = [exact.hidden, !exact.hidden];
    fill(toggle, exact.hidden ? "Exact bytes" : "Indented");
  } }, "Exact bytes");
  return h("div.stack.tight", h("div.line", h("small", "JSON"), h("span.apart", toggle)), indented, exact);
}

// whenFetched fills an element from fetch. It tries again until signal aborts, since a body reaches a hub after its proposal.
export function whenFetched(signal, fetch, show, explain) {
  const attempt = (pause) => fetch().then(show, (error) => {
    if (signal.aborted) return;
    explain(error);
    const mayPass = !error.refused || error.status >= 500;
    if (mayPass) setTimeout(() => signal.aborted || attempt(Math.min(2 * pause, 30e3)), pause);
  });
  attempt(500);
}
