import { failure, get, markOutdated, pause, post, refresh, retryTime, session, setback } from "./api.js";
import { audit } from "./audit.js";
import { deployment, deployments } from "./deployments.js";
import { device } from "./device.js";
import { empty, fill, h } from "./dom.js";
import { setClock } from "./format.js";
import { inbox } from "./inbox.js";
import { node, nodes } from "./nodes.js";
import { task } from "./task.js";
import { tasks } from "./tasks.js";

const pages = new Map(Object.entries({ inbox, tasks, task, nodes, node, deployments, deployment, audit, device }));
const tabs = { task: "tasks", node: "nodes", deployments: "nodes", deployment: "nodes" }; // of the pages that have none
const main = document.querySelector("main");
let leaving = new AbortController();

function place() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name: name || "inbox", params: Object.fromEntries(new URLSearchParams(search)) };
}

function show() {
  const { name, params } = place();
  if (name === "pair") return location.reload();
  leaving.abort();
  leaving = new AbortController();
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${tabs[name] ?? name}` ? "page" : null;
  }
  fill(main, pages.get(name)?.(params, leaving.signal) ?? empty("There is no such page."));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

// follow asks for the next change, for ever. A hidden tab asks seldom, and so holds none of the browser's few connections.
async function follow() {
  const waiting = document.querySelector("#waiting");
  let asking = new AbortController();
  document.addEventListener("visibilitychange", () => asking.abort());
  for (let version = ""; ; ) {
    asking = new AbortController();
    let rest = document.hidden ? 20e3 : 400;
    try {
      const news = await get("changes", { after: document.hidden ? "" : version }, asking.signal);
      setClock(news.now);
      const number = news.more ? `${news.waiting}+` : news.waiting;
      fill(waiting, number).hidden = !news.waiting;
      document.title = `${news.waiting ? `(${number}) ` : ""}hutch · ${session.name}`;
      markOutdated(follow, false);
      version = news.version;
      refresh();
    } catch {
      if (asking.signal.aborted) continue;
      markOutdated(follow, true);
      version = "";
      rest = retryTime;
    }
    await Promise.race([pause(rest), new Promise((resolve) => asking.signal.addEventListener("abort", resolve))]);
  }
}

// answered repeats a request until hutch has said yes or no to it.
async function answered(request) {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (!error.unreachable && !(error.status >= 500)) throw error;
      await new Promise((retry) => {
        fill(main, h("div.narrow", setback(error, retry)));
        setTimeout(retry, retryTime);
      });
    }
  }
}

// The link's token is in the fragment, which no proxy logs and no link preview uses up. It stays there until it is answered, for a reload.
async function pair() {
  const { name, params } = place();
  if (name !== "pair") return;
  try {
    const { proof } = await answered(() => post("pair", { token: params.token ?? "" }));
    localStorage.setItem("proof", proof);
  } finally {
    history.replaceState(null, "", "#/inbox");
  }
}

async function start() {
  const unpaired = await pair().catch((error) => error);
  try {
    Object.assign(session, await answered(() => get("session")));
  } catch (error) {
    addEventListener("hashchange", () => location.reload());
    return fill(main, h("div.card.stack.narrow", h("h1", "Pair this browser"),
      (unpaired || error.status !== 401) && failure(unpaired ?? error),
      h("p", "Run this where hutch runs. Then open its link, or scan its code."),
      h("pre", "hutch console")));
  }
  setClock(session.now);
  fill(document.querySelector("#place"), session.name);
  document.querySelector("nav").hidden = false;
  document.querySelector('nav [href="#/audit"]').hidden = !session.device.roles.includes("admin");
  addEventListener("hashchange", show);
  show();
  follow();
}

start();
