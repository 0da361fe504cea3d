import { download, every, failure, get, live, refresh } from "./api.js";
import { ask, badge, banner, card, facts, fill, h, link, pager, section } from "./dom.js";
import { ago, bytes, joules } from "./format.js";
import { log } from "./log.js";
import { describe, earlier, event, where } from "./records.js";
import { command } from "./signer.js";

export function task(params, signal) {
  const ref = { id: params.id, node: params.node };
  const [outcome, timeline, output] = [h("div.stack.tight"), h("div"), h("div.stack")];
  let watching, watched;
  every(3e3, signal);

  async function act(kind, { task: t, enrolment }, details, question, explanation) {
    if (!(await ask(question, kind === "rewind" ? "Rewind" : "Cancel the task", h("p", explanation)))) return;
    try {
      const { sent, queued } = await command(kind, { task: t.id, ...details }, enrolment);
      fill(outcome, queued ? banner("wait", queued) : kind === "rewind" && banner("good", "Rewound.", sent?.length > 0 && " These writes came later, and stay done:"), sent && earlier(sent, t.node));
    } catch (error) {
      fill(outcome, failure(error));
    }
    refresh();
  }

  const head = live(h("div.card.stack"), signal, () => get("task", params, signal), (page) => {
    const t = page.task;
    fill(timeline, card("Timeline", history(page, params, act), pager("task", params, page.records.next)));
    // An end brings outputs, and a rewind a new log.
    if (watched !== (watched = t.ended ?? "live")) {
      watching?.abort();
      watching = new AbortController();
      fill(output, card("Log", log(ref, AbortSignal.any([signal, watching.signal]))), t.outputs > 0 && outputs(ref, signal));
    }
    return summary(page, act);
  });
  return h("div.stack", head, outcome, h("div.halves", timeline, output));
}

function summary(page, act) {
  const t = page.task;
  const cancel = () => act("cancel", page, {}, "Cancel this task?", "Its VM ends, and its open proposals are withdrawn.");
  const relative = (id) => id && link("task", where(t.node, id), id);
  return [
    h("div.line", h("h1", h("bdi", t.name || t.id)), badge(t.state),
      page.may_act && !t.ended && h("button.danger.apart", { onclick: cancel, "data-key": "cancel" }, "Cancel")),
    t.reason && banner(t.state === "failed" ? "bad" : "", t.reason),
    h("div.halves",
      facts(["Id", h("code", t.id)], ["Node", link("node", { node: t.node }, t.node)], ["Owner", t.owner], ["Created", ago(t.created)],
        ["Forked from", relative(t.parent)], ["Started by", relative(t.started_by)], ["Image", t.image && `${t.image}, ${t.memory}`],
        ["Trigger", t.trigger], ["Energy", joules(t.joules)], ["Exit code", t.exit_code?.toString()]),
      h("ol.events", { "aria-label": "Steps" }, t.steps?.map((step, i) =>
        h("li", h("small", i + 1), h("div", h("bdi", step.name || "step")), step.exit_code > 0 && h("small", `exit code ${step.exit_code}`), badge(step.state))))),
    t.result_error && banner("", t.result_error),
    page.result_text && section("Result", h("pre", { tabindex: 0, "aria-label": "Result" }, page.result_text)),
  ];
}

// history puts the checkpoints among the page's records, newest first.
function history(page, params, act) {
  const { task: t, checkpoints, records } = page;
  const button = (label, question, target) => page.may_act && h("button", {
    "data-key": `${label.toLowerCase()} ${target.checkpoint}`,
    onclick: () => act("rewind", page, target, question,
      "Later checkpoints are dropped, and the task runs on from there. What it has sent stays sent, and is not sent again."),
  }, label);
  const rewind = (name, label) => button("Rewind", `Rewind to ${label}?`, { checkpoint: name });
  const afterFailure = (name) => [
    button("Retry", `Run the step ${name} again?`, { checkpoint: name }), " ",
    button("Skip", `Go on after ${name}, as if it had passed?`, { checkpoint: name, skip: true }),
  ];
  const saved = (c) => event(c.time, [
    h("b", c.cause === "step" ? `Step ${c.step} ${c.failed ? "failed" : "ended"}` : `Checkpoint in step ${c.step}`), " ",
    h("small", h("bdi", c.name), ` · ${c.damage ?? bytes(c.size)}`),
  ], !c.damage && (c.failed ? h("span", afterFailure(c.name)) : rewind(c.name, `checkpoint ${c.name}`)));

  const newest = params.after && records.items[0]?.time;
  const pending = checkpoints.filter((c) => !newest || Date.parse(c.time) <= Date.parse(newest));
  const rows = [];
  for (const record of records.items) {
    while (pending.length && Date.parse(pending.at(-1).time) >= Date.parse(record.time)) rows.push(saved(pending.pop()));
    rows.push(event(record.time, [!["request", "task"].includes(record.kind) && `${record.kind} `, describe(record, t.node)]));
  }
  if (!records.next) rows.push(pending.reverse().map(saved), event(t.created, h("b", "Start"), rewind("0", "the start")));
  else if (pending.length) rows.push(h("li.soft", "Earlier checkpoints. The records between them are on the next pages."), pending.reverse().map(saved));
  return h("ol.events.timeline", rows);
}

function outputs(ref, signal) {
  const list = h("div.stack.tight");
  get("task/outputs", ref, signal).then(({ items, next }) => fill(list,
    h("ul.events", items.map((file) => h("li", h("div", download("task/output", { ...ref, name: file.name }, h("bdi", file.name))), h("small", bytes(file.size))))),
    h("p.soft", next && "There are more. ", download("task/outputs.tar", ref, "Download all"))), (error) => fill(list, failure(error)));
  return card("Outputs", list);
}
