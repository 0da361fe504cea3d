import { get, live, session } from "./api.js";
import { badge, choices, empty, h, link, pager, table } from "./dom.js";
import { ago, joules } from "./format.js";
import { where } from "./records.js";

export function tasks(params, signal) {
  return h("div.stack",
    h("div.line", h("h1", "Tasks", params.node && ` on ${params.node}`), choices("tasks", params, "live", { All: "", Live: "1" })),
    live(h("div.stack"), signal, () => get("tasks", { ...params, all: !params.live && 1 }, signal), ({ items, next }) => [
      h("div.card.flush", items.length ? table(columns(), items) : empty("No tasks here. Start one with hutch run.")),
      pager("tasks", params, next),
    ]));
}

const columns = () => [
  { title: "Task", wide: true, cell: (t) => [link("task", where(t.node, t.id), h("bdi", t.name || t.id)), " ", h("small", t.reason)] },
  { title: "State", cell: (t) => badge(t.state) },
  session.fleet && { title: "Node", cell: (t) => link("node", { node: t.node }, t.node) },
  { title: "Steps", labelled: true, cell: ({ steps }) => steps?.length > 0 && `${steps.filter((s) => s.state === "succeeded").length} of ${steps.length}` },
  { title: "Energy", cell: (t) => joules(t.joules) },
  { title: "Owner", cell: (t) => t.owner },
  { title: "Created", cell: (t) => h("small", ago(t.created)) },
];
