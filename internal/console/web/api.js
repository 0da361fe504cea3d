import { banner, fill, h, query } from "./dom.js";

// Who is signed in, and where. app.js fills it.
export const session = {};

// Browsers send a cookie to every port of a host. On loopback the server also wants this, which only its own origin has.
const proof = () => localStorage.getItem("proof") ?? "";

export async function open(path, params, options = {}) {
  const headers = { "Hutch-Proof": proof(), ...(options.body && { "Content-Type": "application/json" }) };
  const reply = await fetch(`api/${path}${query(params)}`, { ...options, headers });
  if (reply.ok) return reply;
  if (reply.status === 401 && session.device) location.reload();
  const { error } = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `the server answered ${reply.status}`), { status: reply.status, refused: Boolean(error) });
}

export const get = async (path, params, signal) => (await open(path, params, { signal })).json();
export const post = async (path, body = {}) => (await open(path, {}, { method: "POST", body: JSON.stringify(body) })).json();
export const download = (path, params, ...children) =>
  h("a", { href: `api/${path}${query({ ...params, proof: proof() })}`, download: " " }, children);

export const sentence = (words) => words.charAt(0).toUpperCase() + words.slice(1).replace(/[^.]$/, "$&.");
export const failure = (error) => banner("bad", sentence(error.message));
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const changes = new EventTarget();
export const refresh = () => changes.dispatchEvent(new Event("change"));

// live keeps an element up to date until signal aborts. It is drawn anew only when its data differs.
export function live(element, signal, load, draw) {
  let drawn, loading, again;
  const update = async () => {
    if (loading) return void (again = true);
    loading = true;
    try {
      const data = await load();
      const key = JSON.stringify(data);
      if (key !== drawn && !signal.aborted) redraw(element, draw(data));
      drawn = key;
    } catch (error) {
      // While the connection is down, what was drawn stays, under a notice.
      if (!signal.aborted && (error.refused || !drawn)) {
        fill(element, failure(error));
        drawn = null;
      }
    }
    loading = false;
    if (again) {
      again = false;
      update();
    }
  };
  changes.addEventListener("change", update, { signal });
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
