import { every, get, live, session } from "./api.js";
import { deployed, fleetViews } from "./deployments.js";
import { badge, banner, card, empty, facts, h, link, pager, table, to } from "./dom.js";
import { ago, clock, count, watts } from "./format.js";
import { plot } from "./plot.js";

export function nodes(params, signal) {
  if (!session.fleet) return node({}, signal);
  every(5e3, signal);
  const find = (event) => {
    event.preventDefault();
    location.hash = to("nodes", Object.fromEntries(new FormData(event.target)));
  };
  return h("div.stack",
    h("div.line", fleetViews("nodes"), h("form.apart", { role: "search", onsubmit: find },
      h("input", { type: "search", name: "search", value: params.search, placeholder: "Name or label", "aria-label": "Name or label" }))),
    live(h("div.stack"), signal, () => get("nodes", params, signal), ({ items, next }) => [
      h("div.card.flush", items.length ? table(columns, items) : empty("No nodes here. Add one with hutch hub invite.")),
      pager("nodes", params, next),
    ]));
}

export const retired = (state) => ["revoked", "replaced"].includes(state);
const labels = (n) => Object.entries(n.labels ?? {}).map(([key, value]) => `${key}=${value}`).join(" ");
const contact = (n) => (n.last_contact ? ago(n.last_contact) : "never");
const draw = ({ power: p }) => p.watts > 0 && `${p.estimated ? "about " : ""}${watts(p.watts)}${p.budget ? ` of ${watts(p.budget)}` : ""}`;
const load = (n) => ["running", "queued", "parked"].filter((state) => n.tasks?.[state]).map((state) => `${n.tasks[state]} ${state}`).join(", ");
const reading = (n) => draw(n) && [draw(n), n.watts_at && [" ", h("small", ago(n.watts_at))]];
const presence = (n) => n.no_broker ? h("span.badge.wait", "the hub has no broker") :
  [badge(n.state), n.offline_since && [" ", h("small", "since ", clock(n.offline_since))]];
const state = (n) => [presence(n), n.problems?.length > 0 && [" ", h("span.badge.wait", count(n.problems.length, "problem"))]];

const columns = [
  { title: "Node", wide: true, cell: (n) => [link("node", { node: n.address ?? n.name }, n.name), " ", h("small", labels(n))] },
  { title: "State", cell: state },
  { title: "Last contact", cell: contact },
  { title: "Backlog", labelled: true, cell: (n) => !retired(n.state) && n.backlog.toLocaleString() },
  { title: "Tasks", cell: load },
  { title: "Power", cell: reading },
];

const retirement = (n) => retired(n.state) && banner("bad",
  h("b", n.state === "revoked" ? "This node was revoked. " : "Another board has taken this node's name. "),
  "The hub takes nothing more from it, and sends it no command. It keeps the tasks and records that it has.", n.wiped && " The node has confirmed that it erased itself.");

export function node(params, signal) {
  every(5e3, signal);
  return live(h("div.stack"), signal, () => get("node", params, signal), (n) => [
    h("div.line", h("h1", n.name), state(n)),
    retirement(n),
    n.problems?.map((problem) => banner("wait", problem)),
    n.notes?.map((note) => banner("busy", note)),
    h("div.halves",
      card("Node", facts(
        ["Last contact", contact(n)], ["Backlog", session.fleet && !retired(n.state) && `${count(n.backlog, "record")} still to reach the hub`],
        ["Commands", n.commands > 0 && `${n.commands} waiting at the hub`],
        ["Tasks", link("tasks", { node: session.fleet && (n.address ?? n.name) }, load(n) || "none live")],
        ["Proposals", !retired(n.state) && `${n.proposals} waiting`],
        ["Board", n.power.board_title || n.power.board], ["VMs", { tcg: "emulated: slow, and no hardware boundary", kvm: "KVM" }[n.accel]],
        ["Labels", labels(n)], ["Version", n.version])),
      deployed(n.deployments, session.fleet),
      !retired(n.state) && card(["Power", draw(n) && [": ", reading(n)]], plot(n.power.history))),
  ]);
}
