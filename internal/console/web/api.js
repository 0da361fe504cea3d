import { banner, fill, h, query } from "./dom.js";

// Who is signed in, and where. app.js fills it.
export const session = {};

// Browsers send a cookie to every port of a host. On loopback the server also wants this, which only its own origin has.
const proof = () => localStorage.getItem("proof") ?? "";

// unreachable is for a request that hutch itself has not answered.
const unreachable = (cause) => Object.assign(new Error("no connection", { cause }), { unreachable: true });
const broken = (error) => Promise.reject(error.name === "AbortError" ? error : unreachable(error));

// open fails with an error that is either refused, by hutch and with its reason, or unreachable.
export async function open(path, params, options = {}) {
  const headers = { "Hutch-Proof": proof(), ...(options.body && { "Content-Type": "application/json" }) };
  const reply = await fetch(`api/${path}${query(params)}`, { ...options, headers }).catch(broken);
  if (reply.ok) return reply;
  if (reply.status === 401 && session.device) location.reload();
  const { error } = (await reply.json().catch(() => null)) ?? {};
  if (typeof error === "string") throw Object.assign(new Error(error), { status: reply.status, refused: true });
  throw Object.assign(unreachable(), { status: reply.status, message: `no connection: the server answered ${reply.status}` });
}

export const get = async (path, params, signal) => (await open(path, params, { signal })).json().catch(broken);
export const post = async (path, body = {}) => (await open(path, {}, { method: "POST", body: JSON.stringify(body) })).json().catch(broken);
export const download = (path, params, ...children) =>
  h("a", { href: `api/${path}${query({ ...params, proof: proof() })}`, download: " " }, children);

export const withStop = (words) => words.replace(/[^.]$/, "$&.");
export const sentence = (words) => words.charAt(0).toUpperCase() + withStop(words.slice(1));
export const failure = (error) => banner("bad", sentence(error.message));
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const changes = new EventTarget();
export const refresh = () => changes.dispatchEvent(new Event("change"));

export const retryTime = 3e3; // in ms

// setback shows why something could not be loaded, with a way to try at once.
export const setback = (error, retry) => h("div.banner.bad.line", { role: "alert" }, h("span", sentence(error.message)),
  error.unreachable && h("button.apart", { onclick: retry, "data-key": "retry" }, "Try again"));

// The notice at the top stays for as long as any part of the page is out of date.
const outdated = new Set();
export function markOutdated(part, is) {
  if (is) outdated.add(part);
  else outdated.delete(part);
  document.querySelector("#offline").hidden = outdated.size === 0;
}

// live keeps an element up to date until signal aborts. It is drawn anew only when its data differs.
export function live(element, signal, load, draw) {
  let drawn, failed, loading, again, retry;
  const update = async () => {
    if (signal.aborted) return;
    if (loading) {
      again = true;
      return;
    }
    loading = true;
    clearTimeout(retry);
    let stale = false;
    try {
      const data = await load();
      const key = JSON.stringify(data);
      if (key !== drawn && !signal.aborted) redraw(element, draw(data));
      [drawn, failed] = [key, null];
    } catch (error) {
      // While the connection is down, what was drawn stays, under a notice.
      stale = Boolean(drawn) && !error.refused;
      if (!stale && !signal.aborted && failed !== error.message) {
        redraw(element, setback(error, update));
        [drawn, failed] = [null, error.message];
      }
      if (error.unreachable || error.status >= 500) retry = setTimeout(update, retryTime);
    }
    markOutdated(element, stale && !signal.aborted);
    loading = false;
    if (again) {
      again = false;
      update();
    }
  };
  changes.addEventListener("change", update, { signal });
  signal.addEventListener("abort", () => markOutdated(element, false));
  update();
  return element;
}

// redraw keeps a keyboard user's place.
function redraw(element, children) {
  const name = (control) => control.getAttribute("href") ?? control.dataset.key;
  const focused = element.contains(document.activeElement) && name(document.activeElement);
  fill(element, children);
  if (focused) [...element.querySelectorAll("a, button")].find((control) => name(control) === focused)?.focus({ preventScroll: true });
}

// every refreshes for what changes without a signal from the server.
export function every(ms, signal) {
  const timer = setInterval(() => document.hidden || refresh(), ms);
  signal.addEventListener("abort", () => clearInterval(timer));
}
