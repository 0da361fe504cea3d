import { every, get, live } from "./api.js";
import { badge, banner, card, choices, empty, facts, h, link, pager, table, to, tone } from "./dom.js";
import { ago, count } from "./format.js";

const version = (n) => (n.version ? `at version ${n.version}` : "not installed");
const tally = (d) => `${d.converged} converged, ${d.waiting} waiting, ${d.failed} failed`;
const reason = (d) => d.reason && banner(tone(d.state), h("bdi", d.state === "rolling-out" ? `Rollout: ${d.reason}.` : d.reason));

// fleetViews leads from the nodes to the deployments and back. They share a tab, since a phone has no room for another.
export const fleetViews = (current) => h("div.choices", Object.entries({ nodes: "Nodes", deployments: "Deployments" }).map(([page, label]) =>
  h("a", { href: to(page), "aria-current": page === current }, page === current ? h("h1", label) : label)));

export function deployments(params, signal) {
  every(5e3, signal);
  return h("div.stack", h("div.line", fleetViews("deployments")),
    live(h("div.stack"), signal, () => get("deployments", params, signal), ({ items, next }) => [
      items.length ? items.map(overview) : h("div.card.flush", empty("No deployments here. Make one with hutch fleet deploy.")),
      pager("deployments", params, next),
    ]));
}

function overview(d) {
  const names = ({ nodes, more }) => [nodes.map((node, i) => [i > 0 && ", ", link("node", { node }, node)]), more > 0 && ` and ${more} more`];
  return h("div.card.stack.tight",
    h("div.line", h("b", link("deployment", { name: d.name }, d.name)), badge(d.state)),
    h("p.soft", `Version ${d.version}, signed `, ago(d.signed), h("br"), tally(d)),
    reason(d),
    h("ul.events", d.causes?.map((cause) => h("li", badge(cause.state), h("div", names(cause), ": ", h("bdi", cause.reason))))),
    d.more_causes > 0 && h("p.soft", link("deployment", { name: d.name }, count(d.more_causes, "more reason"))));
}

const columns = [
  { title: "Node", cell: (n) => link("node", { node: n.node }, n.node) },
  { title: "State", cell: (n) => badge(n.state) },
  { title: "Version", cell: (n) => h("small", version(n), n.first && ", goes first") },
  { title: "Reason", wide: true, cell: (n) => n.reason && h("bdi", n.reason) },
];

export function deployment(params, signal) {
  every(5e3, signal);
  const rollout = (d) => (d.released ? "every node may have this version" : "only the nodes that go first may have this version");
  return live(h("div.stack"), signal, () => get("deployment", params, signal), ({ nodes, ...d }) => [
    h("div.card.stack",
      h("div.line", h("h1", d.name), badge(d.state), h("small.apart", link("deployments", {}, "All deployments"))),
      reason(d),
      facts(["Version", [d.version, ", signed ", ago(d.signed)]], ["Selects", d.state !== "removing" && (d.select || "every node")],
        ["Rollout", !["removing", "stopped"].includes(d.state) && rollout(d)], ["Nodes", tally(d)])),
    h("div.line", choices("deployment", params, "state", { All: "", Failed: "failed", Waiting: "waiting" })),
    h("div.card.flush", nodes.items.length ? table(columns, nodes.items) : empty("No nodes here.")),
    pager("deployment", params, nodes.next),
  ]);
}

// deployed is for a node's page. Only a hub has a page for each deployment.
export const deployed = (list, linked) => list?.length > 0 && card("Deployments", h("ul.events", list.map((d) => h("li",
  h("div", linked ? link("deployment", { name: d.name }, d.name) : d.name, " ", h("small", version(d)), d.reason && h("p", h("bdi", d.reason))),
  badge(d.state)))));
