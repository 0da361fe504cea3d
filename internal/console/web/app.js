import { failure, get, pause, post, refresh, session } from "./api.js";
import { audit } from "./audit.js";
import { device } from "./device.js";
import { empty, fill, h } from "./dom.js";
import { setClock } from "./format.js";
import { inbox } from "./inbox.js";
import { node, nodes } from "./nodes.js";
import { task } from "./task.js";
import { tasks } from "./tasks.js";

const pages = new Map(Object.entries({ inbox, tasks, task, nodes, node, audit, device }));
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
    tab.ariaCurrent = tab.hash.startsWith(`#/${name}`) ? "page" : null;
  }
  fill(main, pages.get(name)?.(params, leaving.signal) ?? empty("There is no such page."));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

// follow asks for the next change, for ever. A hidden tab asks seldom, and so holds none of the browser's few connections.
async function follow() {
  const [offline, waiting] = ["#offline", "#waiting"].map((id) => document.querySelector(id));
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
      offline.hidden = true;
      version = news.version;
      refresh();
    } catch {
      if (asking.signal.aborted) continue;
      offline.hidden = false;
      version = "";
      rest = 3e3;
    }
    await Promise.race([pause(rest), new Promise((resolve) => asking.signal.addEventListener("abort", resolve))]);
  }
}

// The link's token is in the fragment, which no proxy logs and no link preview uses up.
async function pair() {
  const { name, params } = place();
  if (name !== "pair") return;
  history.replaceState(null, "", "#/inbox");
  const { proof } = await post("pair", { token: params.token ?? "" });
  localStorage.setItem("proof", proof);
}

async function start() {
  const unpaired = await pair().catch((error) => error);
  try {
    Object.assign(session, await get("session"));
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
