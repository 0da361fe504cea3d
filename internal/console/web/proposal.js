import { get, live, refresh, sentence, session, withStop } from "./api.js";
import { attachments } from "./attachments.js";
import { foot, send } from "./decision.js";
import { badge, banner, facts, fill, h, link, section } from "./dom.js";
import { wentOut, writeList } from "./earlier.js";
import { ago } from "./format.js";
import { plan } from "./plan.js";
import { preview } from "./preview.js";
import { describe, event, where } from "./records.js";
import { obstacle } from "./roles.js";
import { keyName, vouched } from "./signer.js";
import { abandoned, asks, headline, stateBadge, unsent, verdictName, whose } from "./states.js";

// loadProposal returns a proposal's page, with the proposal as its node signed it.
export async function loadProposal(params, signal) {
  const page = await get("proposal", params, signal);
  return { ...page, proposal: { ...(await vouched(page)), decisions: page.proposal.decisions } };
}

// markOf differs once anything has happened to a proposal.
const markOf = (p) => JSON.stringify([p.state, p.revision, p.sending, p.votes, p.decisions?.map((d) => d.state)]);

const noAnswer = () => banner("bad", "No answer came, so this decision may or may not have been counted. Deciding again is safe.");

// proposal shows one. back is the address of the list.
export function proposal(params, back, signal) {
  const ref = { id: params.id, node: params.node };
  const notice = h("div");
  let shown; // the mark of the proposal on the screen
  let said; // {mark, content}: what is said about a decision holds only while the proposal stands as it did then
  const unanswered = new Set(); // verdicts: a double tap sends one, but a denial need not wait for an approval's answer
  const tell = () => fill(notice, said?.mark === shown && said.content);

  async function decide(page, verdict, more) {
    if (unanswered.has(verdict)) return;
    unanswered.add(verdict);
    const telling = { mark: shown, content: banner("busy", "Telling the node…") };
    said = telling;
    tell();
    try {
      await send(page, verdict, more);
      if (said === telling) said = undefined;
    } catch (error) {
      said = error.refused ? await refusal(error, verdict, markOf(page.proposal)) : { mark: telling.mark, content: noAnswer() };
    }
    unanswered.delete(verdict);
    tell();
    refresh();
  }

  // mark is that of the proposal as it was when the person pressed the button.
  async function refusal(error, verdict, mark) {
    const now = await loadProposal(ref, signal).then((page) => markOf(page.proposal), () => mark);
    // If the proposal has moved on, the error may tell of a state that is past as well.
    return { mark: now, content: banner("bad", now !== mark && `Your ${verdictName(verdict)} came too late, or was refused. `,
      now === mark && `${sentence(error.message)} `, "This decision was not counted, and sent nothing.") };
  }

  async function load() {
    const page = await loadProposal(ref, signal);
    return { ...page, hindrance: await obstacle("approve", page), key: await keyName() };
  }

  // These keep what a person has unfolded, and what was fetched, when the rest is drawn anew.
  const [keptPreview, keptAttachments, keptPlan, keptReads] = [keeper(signal), keeper(signal), keeper(signal), keeper(signal)];
  return live(h("article.card.stack.proposal"), signal, load, (page) => {
    const p = page.proposal;
    shown = markOf(p);
    return [
      h("div.stack.tight",
        h("div.line", stateBadge(p), h("small", link("task", where(p.node, p.task), h("bdi", p.task_name || p.task)),
          page.owner && ` (${page.owner})`, ` on ${p.node}, `, ago(p.created))),
        h("h1.request", headline(p))),
      warnings(p),
      p.plan && keptPlan([p.plan, p.state, p.sending], () => plan(p)),
      keptPreview([p.preview_hash, abandoned(p)], (until) => preview(page, ref, until)),
      p.attachments?.length > 0 && keptAttachments([], (until) => attachments(p, ref, until)),
      sent(page),
      keptReads(page.reads, () => reads(page)),
      decisions(p),
      details(p),
      h("div.decide.stack.tight", tell(), foot(page, (verdict, more) => decide(page, verdict, more), back)),
    ];
  });
}

// keeper returns a function that makes an element anew only when the data differs. make gets a signal for its element's life.
function keeper(signal) {
  let key, element, life;
  signal.addEventListener("abort", () => life?.abort());
  return (data, make) => {
    if (JSON.stringify(data) !== key) {
      life?.abort();
      life = new AbortController();
      [key, element] = [JSON.stringify(data), make(life.signal)];
    }
    return element;
  };
}

export const warnings = (p) => unsent(p) && [
  p.state === "stale" && banner("wait", h("b", "Its effect has changed "), "since it was approved, so nothing was sent. This is what it would do now."),
  asks(p) && p.missed && banner("wait", h("b", "It is outside the policy's bounds: "), h("bdi", withStop(p.missed))),
  p.may_repeat && banner("bad", h("b", "This may repeat an earlier write. "), "The task was taken back, and does not know of all that it has sent."),
  p.opaque && banner("wait", h("b", "This is a connection. "), "Approving lets one through, and nobody sees what it carries."),
  asks(p) && p.plan && h("p.soft", "None has been sent. One approval sends them all, and the node stops at the first that fails."),
];

function sent({ proposal: p, sent }) {
  const known = new Set(sent.items.map((write) => write.id));
  const writes = [...sent.items, ...(p.already_sent ?? []).filter((write) => !known.has(write.id))];
  const [out, rest] = [writes.filter(wentOut), writes.filter((write) => !wentOut(write))];
  return [
    section("What the task has already sent", writeList(out, p.node),
      h("p.soft", sent.next ? ["These are from its latest proposals. ", timeline(p)] : !out.length && "Nothing else.")),
    rest.length > 0 && section("Approved, but not sent", writeList(rest, p.node)),
  ];
}

const timeline = (p) => link("task", where(p.node, p.task), "See the task's timeline");

function reads({ proposal: p, reads }) {
  const [shown, rest] = [reads.items.slice(0, 6), reads.items.slice(6)];
  const list = (records) => h("ul.events", records.map((record) => event(record.time, describe(record, p.node))));
  return section("The reads that led to it", shown.length > 0 && list(shown),
    rest.length > 0 && h("details", h("summary", `${rest.length} earlier`), list(rest)),
    h("p.soft", reads.next ? ["There may be more. ", timeline(p)] : !shown.length && "None."));
}

const decisions = (p) => p.decisions?.length > 0 && section("Decisions, as the hub tells them", h("ul",
  p.decisions.map((d) => h("li", h("bdi", whose(d)), " ", badge(d.state), d.reason && [" ", h("bdi", sentence(d.reason))]))));

function approvedBy({ approved_by: advance, votes, approvers }) {
  if (advance?.kind === "auto") return ["the bounds of the policy's line ", h("code", advance.by)];
  if (advance) return ["a standing approval of ", h("bdi", advance.by), advance.id && [", ", h("code", advance.id)]];
  return votes?.join(", ") || (approvers === 0 && "the policy, which asks nobody");
}

export const requestFacts = (p) => {
  const headers = Object.entries(p.headers ?? {}).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`));
  return [["Secret", p.secret && `${p.secret}, added by the node`], ["Headers", headers.length > 0 && h("pre", headers.join("\n"))]];
};

const details = (p) => section("The request", facts(...requestFacts(p),
  ["Grant", p.rule && h("code", p.rule)], ["Bound missed", !asks(p) && p.missed], ["Approved by", approvedBy(p)], ["Digest", h("code", p.digest)],
  ["Proposal", [h("code", p.id), `, revision ${p.revision}`]], ["Signature", session.fleet && "the node's, checked by this browser"]));
