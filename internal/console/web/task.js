import { download, every, failure, get, live, refresh, sentence } from "./api.js";
import { ask, badge, banner, card, facts, fill, h, link, pager, section } from "./dom.js";
import { earlierWrites } from "./earlier.js";
import { ago, bytes, joules, tokens } from "./format.js";
import { log } from "./log.js";
import { retired } from "./nodes.js";
import { describe, event, where } from "./records.js";
import { hindered, obstacle } from "./roles.js";
import { command } from "./signer.js";

export function task(params, signal) {
  const ref = { id: params.id, node: params.node };
  const [outcome, timeline, output] = [h("div.stack.tight"), h("div"), h("div.stack")];
  const [rehearsal, arriving] = [h("div"), h("div")];
  let watching, watched, queued;
  every(3e3, signal);

  async function act(kind, page, details, question, explanation) {
    if (!(await ask(question, kind === "rewind" ? "Rewind" : "Cancel the task", h("p", explanation)))) return;
    queued = null;
    try {
      const answer = await command(kind, { task: page.task.id, ...details }, page.enrolment);
      queued = answer.queued && { kind, key: answer.command };
      fill(outcome, queued ? banner("wait", answer.queued) : kind === "rewind" && rewound(answer.sent, page.task.node));
    } catch (error) {
      fill(outcome, error.unreachable ? banner("bad", "No answer came, so this may or may not have been done. The timeline will show it.") : failure(error));
    }
    refresh();
  }

  // hear replaces the notice of a command that waits, once its node has answered or the hub has given up.
  async function hear(asked, node) {
    const forgotten = (error) => (error.refused && error.status < 500 ? { refusal: error.message } : Promise.reject(error));
    const { waits, refusal, sent } = await get("command", { key: asked.key }, signal).catch(forgotten);
    if (waits || asked !== queued) return;
    queued = null;
    fill(outcome, refusal ? banner("bad", refusal) : asked.kind === "rewind" && rewound(sent, node));
  }

  async function load() {
    const page = await get("task", params, signal);
    if (queued) await hear(queued, page.task.node);
    const hindrance = page.may_act && (await obstacle("dispatch", page));
    return { ...page, hindrance, may_act: page.may_act && !hindrance };
  }

  const head = live(h("div.card.stack"), signal, load, (page) => {
    const t = page.task;
    fill(timeline, card("Timeline", hindered(page.hindrance), history(page, params, act), pager("task", params, page.records.next)));
    // A rewind brings a new log, and an end brings outputs.
    const shown = JSON.stringify([page.version, t.ended, page.withheld, page.log_due, page.outputs_due > 0]);
    if (shown !== watched) {
      watched = shown;
      watching?.abort();
      watching = new AbortController();
      fill(output, page.withheld ? card("Log and outputs", h("p.soft.withheld", sentence(page.withheld))) :
        products(page, ref, AbortSignal.any([signal, watching.signal]), rehearsal, arriving));
    }
    fill(rehearsal, rehearsed(t));
    output.querySelector(".log")?.classList.toggle("rehearsal", rehearsal.hasChildNodes());
    fill(arriving, arrival(page));
    return summary(page, act);
  });
  return h("div.stack", head, outcome, h("div.halves", timeline, output));
}

const rewound = (sent, node) => [banner("good", "Rewound."), earlierWrites(sent ?? [], node, "These writes came later, and stay done:")];

function products(page, ref, signal, rehearsal, arriving) {
  const nothing = page.log_due ? "Nothing has arrived yet." : "There is no output to show.";
  const due = page.log_due || page.outputs_due > 0;
  return [
    card("Log", rehearsal, due && arriving, log(ref, signal, nothing)),
    page.task.outputs > 0 && !page.outputs_due && outputs(ref, signal),
  ];
}

// arrival tells what a hub still lacks of a task that has ended.
function arrival({ task: t, log_due, outputs_due, node_state }) {
  const what = [log_due && "the end of the log", outputs_due > 0 && `${bytes(outputs_due)} of outputs`].filter(Boolean).join(" and ");
  if (!what) return null;
  if (node_state === "online") return banner("busy", `Still arriving from ${t.node}: ${what}.`);
  return banner("wait", node_state === "offline" ? `Still on ${t.node}, which is offline: ${what}.` : `Never arrived, since ${t.node} was ${node_state}: ${what}.`);
}

const rehearsed = (t) => t.steps?.map((step, i) => step.rehearsal && banner("wait", h("b", "Rehearsal. "), "What the step ", h("bdi", step.name || i + 1),
  " has printed need not have happened, since the writes of its plan are not all done."));

function summary(page, act) {
  const t = page.task;
  const cancel = () => act("cancel", page, {}, "Cancel this task?", "Its VM ends, and its open proposals are withdrawn.");
  const relative = (id) => id && link("task", where(t.node, id), id);
  return [
    h("div.line", h("h1", h("bdi", t.name || t.id)), badge(t.state),
      page.may_act && !t.ended && h("button.danger.apart", { onclick: cancel, "data-key": "cancel" }, "Cancel")),
    t.reason && banner(t.state === "failed" ? "bad" : "", t.reason),
    h("div.halves",
      facts(["Id", h("code", t.id)], ["Node", [link("node", { node: page.node_address ?? t.node }, t.node), retired(page.node_state) && [" ", badge(page.node_state)]]], ["Owner", t.owner], ["Created", ago(t.created)],
        ["Forked from", relative(t.parent)], ["Started by", relative(t.started_by)], ["Image", t.image && `${t.image}, ${t.memory}`],
        ["Trigger", t.trigger], ["Energy", joules(t.joules)],
        ["Provider tokens", tokens(t.provider_input_tokens, t.provider_output_tokens)], ["Exit code", t.exit_code?.toString()]),
      h("ol.events", { "aria-label": "Steps" }, t.steps?.map((step, i) =>
        h("li", h("small", i + 1), h("div", h("bdi", step.name || "step")), step.exit_code > 0 && h("small", `exit code ${step.exit_code}`),
          step.rehearsal && h("span.badge.wait", "rehearsal"), badge(step.state))))),
    t.result_error && banner("", t.result_error),
    page.result_text && section("Result", h("pre", { tabindex: 0, "aria-label": "Result" }, page.result_text)),
  ];
}

// history puts the checkpoints among the page's records, newest first.
function history(page, params, act) {
  const { task: t, checkpoints, records } = page;
  const button = (label, question, target) => page.may_act && !t.dropped && h("button", {
    "data-key": `${label.toLowerCase()} ${target.checkpoint}`,
    onclick: () => act("rewind", page, target, question,
      "Later checkpoints are dropped, and the task runs on from there. What it has sent stays sent, and is not sent again."),
  }, label);
  const rewind = (name, label) => button("Rewind", `Rewind to ${label}?`, { checkpoint: name });
  const afterFailure = ({ name, step }) => [
    button("Retry", `Run the step ${name} again?`, { checkpoint: name }), " ",
    !t.steps?.[step - 1]?.rehearsal && button("Skip", `Go on after ${name}, as if it had passed?`, { checkpoint: name, skip: true }),
  ];
  const saved = (c) => event(c.time, [
    h("b", c.cause === "step" ? `Step ${c.step} ${c.failed ? "failed" : "ended"}` : `Checkpoint in step ${c.step}`), " ",
    h("small", h("bdi", c.name), ` · ${c.damage ?? bytes(c.size)}`),
  ], !c.damage && (c.failed ? h("span", afterFailure(c)) : rewind(c.name, `checkpoint ${c.name}`)));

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
  let page; // it is asked for once, since the server reads the whole archive for it
  return card("Outputs", live(h("div.stack.tight"), signal, async () => (page ??= await get("task/outputs", ref, signal)), ({ items, next }) => [
    h("ul.events", items.map((file) => h("li", h("div", download("task/output", { ...ref, name: file.name }, h("bdi", file.name))), h("small", bytes(file.size))))),
    h("p.soft", next && "There are more. ", download("task/outputs.tar", ref, "Download all")),
  ]));
}
