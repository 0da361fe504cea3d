import { download, every, get, live, post, refresh, sentence, session } from "./api.js";
import { banner, empty, h, link, pager, table, to } from "./dom.js";
import { ago, clock, count } from "./format.js";
import { describe, where } from "./records.js";

const kinds = "request decision standing proposal send write reply replay preview connection task exec infer attach source schedule state config node gap".split(" ");
const verdicts = ["read", "write", "deny", "approve"];
const subsets = { any: {}, writes: { writes: "1" }, denied: { denied: "1" }, "denied writes": { writes: "1", denied: "1" } };

export function audit(params, signal) {
  every(5e3, signal);
  const { after: _, ...filter } = params;
  return h("div.stack",
    h("div.line", h("h1", "Audit log"), h("span.apart.soft", download("audit.csv", filter, "Download as CSV"))),
    live(h("div.stack.tight"), signal, () => get("verification", { node: params.node }, signal), (v) => verification(v, params.node, signal)),
    filters(params),
    live(h("div.stack"), signal, () => search(params, signal), ({ items, next }) => [
      h("div.card.flush", items.length ? table(columns(), items) : empty(next ? "No match so far. The next page looks further back." : "No record matches.")),
      pager("audit", params, next),
    ]));
}

// search goes on past pages with no match, for the server looks at only so many records at once.
async function search(params, signal) {
  let page = await get("audit", params, signal);
  for (let tries = 0; !page.items.length && page.next && tries < 8; tries++) page = await get("audit", { ...params, after: page.next }, signal);
  return page;
}

function verification(v, node, signal) {
  if (v.state === "checking") {
    setTimeout(() => signal.aborted || refresh(), 500);
    return banner("busy", "Checking the log against its signed checkpoints…");
  }
  const again = !session.fleet && h("button.apart", { "data-key": "verify", onclick: () => post("verification", { node }).finally(refresh) }, "Check again");
  if (v.state !== "verified") {
    return h("div.banner.bad.line", { role: "alert" }, h("div", h("b", "The log does not verify."), v.problems.map((problem) => h("p", sentence(problem)))), again);
  }
  return h("div.banner.good.line", { role: "status", title: v.key }, h("span", h("b", "Verified. "),
    `${count(v.records, "record")} matched the signed checkpoints `, session.fleet ? "as they reached the hub" : ago(v.time), ". ",
    session.fleet ? "Later records, which the nodes have yet to send, are unchecked." : "Later records are unchecked.",
    v.notes?.map((note) => h("p", sentence(note)))), again);
}

function filters(params) {
  const field = (name, label, placeholder) => h("label", label, h("input", { name, placeholder, value: params[name], autocapitalize: "off", spellcheck: "false" }));
  const choice = (name, label, values) => h("label", label, h("select", { name },
    h("option", { value: " " }, "any"), [...new Set([...values, params[name]])].map((value) => value && h("option", { selected: value === params[name] }, value))));
  const only = h("label", "Only", h("select", { name: "only" }, Object.entries(subsets).map(([label, { writes, denied }]) =>
    h("option", { selected: !writes === !params.writes && !denied === !params.denied }, label))));
  const apply = (event) => {
    event.preventDefault();
    const { only, ...fields } = Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()]));
    location.hash = to("audit", { ...fields, ...subsets[only] });
  };
  return h("form.filters", { role: "search", onsubmit: apply },
    field("text", "Text"), field("task", "Task", "name or id"), session.fleet && field("node", "Node"), field("since", "Since", "2h, or a date"),
    choice("kind", "Kind", kinds), choice("verdict", "Verdict", verdicts), only, h("button", "Filter"));
}

const columns = () => [
  { title: "Seq", cell: (r) => h("small", r.seq) },
  { title: "Time", cell: (r) => clock(r.time) },
  session.fleet && { title: "Node", cell: (r) => link("node", { node: r.node }, r.node) },
  { title: "Task", cell: (r) => r.task && link("task", where(r.node, r.task), h("code", r.task)) },
  { title: "Kind", cell: (r) => r.kind },
  { title: "What", wide: true, cell: (r) => describe(r, r.node) },
];
