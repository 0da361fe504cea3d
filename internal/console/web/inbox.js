import { get, live, session } from "./api.js";
import { choices, empty, fill, h, pager, to } from "./dom.js";
import { ago, count, left } from "./format.js";
import { group } from "./group.js";
import { keepPlace } from "./place.js";
import { proposal } from "./proposal.js";
import { asks, headline, stateBadge, waiting, whose } from "./states.js";

const roomy = matchMedia("(min-width: 52.01rem)");
const rowsOfAGroup = 3; // that are listed while there are other groups

const taskOf = (p) => p.task_name || p.task;

// A grouping's filter is the parameter that narrows the list to one of its groups.
const groupings = {
  task: { filter: "task", key: taskOf, title: (p) => h("bdi", taskOf(p)) },
  node: { filter: "on", key: (p) => p.node, title: (p) => p.node },
  request: { filter: "digest", key: (p) => p.digest, title: (p) => [h("code", headline(p)), p.gist && h("code.gist", h("bdi", p.gist))] },
};

// In the address, id and node name the open proposal, and review opens a group. The rest describes the list.
export function inbox({ id, node, review, ...view }, signal) {
  const chosen = id || review;
  const controls = h("div.stack.tight");
  const side = h("div.stack.side");
  const place = keepPlace(side, to("inbox", view), Boolean(chosen), signal);
  let offered;
  const list = live(h("div.stack"), signal, () => get("proposals", queryOf(view), signal), ({ items, next, tasks, nodes }) => {
    // The address names what is shown, so that a newcomer never takes its place under the pointer.
    if (!chosen && items.length && roomy.matches) location.replace(address(items[0], view));
    // A menu that is drawn anew closes, so the filters wait while one has the focus.
    const offer = JSON.stringify([tasks, nodes]);
    if (offer !== offered && !controls.contains(document.activeElement)) {
      offered = offer;
      fill(controls, filters(view, tasks, nodes));
    }
    place.afterDrawing();
    return [items.length ? groups(items, view, id) : h("div.card.flush", empty(nothing(view, next))), pager("inbox", view, next)];
  });
  fill(side, h("div.line", h("h1", "Inbox"), choices("inbox", view, "all", { Open: "", All: "1" })), controls, list);
  const back = to("inbox", view);
  const detail = id ? proposal({ id, node }, back, signal) : review && group(queryOf({ ...view, ...Object.fromEntries(new URLSearchParams(review)) }), back, signal);
  return h(chosen ? "div.inbox.chosen" : "div.inbox", side, h("div.stack.tight", chosen && [h("a.back", { href: back }, "‹ Inbox"), detail]));
}

const queryOf = ({ all, after, task, on, digest }) => ({ all, after, task, node: on, digest });
const address = (p, view) => to("inbox", { ...view, id: p.id, node: session.fleet && p.node });

function nothing(view, next) {
  if (next) return "None on this page matches.";
  if (view.task || view.on || view.digest) return "No proposal matches.";
  return view.all ? "No task has proposed a write." : "Nothing waits for you.";
}

function filters(view, tasks, nodes) {
  const menu = (label, key, options) => h("label", label,
    h("select", { name: key, onchange: ({ target }) => (location.hash = to("inbox", { ...view, after: "", [key]: target.value })) },
      options.map(([value, words]) => Object.assign(h("option", words), { value, selected: value === (view[key] ?? "") }))));
  const names = (key, found) => [["", "All"], ...[...new Set([...found, view[key]])].filter(Boolean).sort().map((name) => [name, name])];
  const ways = [["", "Task"], session.fleet && ["node", "Node"], ["request", "Request"], ["none", "Nothing"]].filter(Boolean);
  if (tasks.length === 0 && !view.task && !view.on && !view.digest) return null;
  return [
    h("div.menus", menu("Task", "task", names("task", tasks)), session.fleet && menu("Node", "on", names("on", nodes)), !view.all && menu("Group by", "by", ways)),
    view.digest && h("p.soft", "Only identical requests. ", h("a", { href: to("inbox", { ...view, digest: "", after: "" }) }, "Show the others too")),
  ];
}

function groups(items, view, chosen) {
  const by = view.by || "task";
  const rows = (some, grouped) => h("ul.asks", some.map((p) => row(p, view, chosen, grouped)));
  if (view.all || !Object.hasOwn(groupings, by)) return h("div.card.flush", rows(items));
  const { filter, key, title } = groupings[by];
  const found = Map.groupBy(items, key);
  const unique = by === "request" ? items.filter((p) => found.get(key(p)).length === 1) : [];
  const cards = [...found].filter(([, [first]]) => !unique.includes(first)).map(([value, members]) => {
    const whole = found.size === 1 || members.length <= rowsOfAGroup + 1;
    const asking = members.filter(asks).length;
    const together = to("inbox", { ...view, review: new URLSearchParams({ [filter]: value }) });
    return h("section.card.flush.group",
      h("div.line", h("h2", title(members[0])), asking > 1 && h("a.button.slim.apart", { href: together }, `Review ${asking}`)),
      rows(whole ? members : members.slice(0, rowsOfAGroup), by),
      !whole && h("a.rest", { href: to("inbox", { ...view, [filter]: value }) }, `Show all ${count(members.length, "proposal")}`));
  });
  return [cards, unique.length > 0 && h("section.card.flush.group", h("div.line", h("h2", "With none like them")), rows(unique))];
}

// row leaves out what the title of its group says.
function row(p, view, chosen, grouped) {
  const about = [grouped !== "task" && h("bdi", taskOf(p)), session.fleet && grouped !== "node" && p.node].filter(Boolean);
  return h("li", h("a", { href: address(p, view), "aria-current": p.id === chosen },
    grouped !== "request" && h("code", headline(p)),
    h("span.line", p.gist && grouped !== "request" && h("code.gist", h("bdi", p.gist)), about.length > 0 && h("small", about.map((part, i) => [i > 0 && " · ", part])),
      p.state !== "pending" && stateBadge(p), p.may_repeat && asks(p) && h("span.badge.bad", "may repeat"),
      h("small.apart", asks(p) ? left(p.expires) : ago(p.created))),
    waiting(p).map((d) => h("small", h("bdi", whose(d)), " waits"))));
}
