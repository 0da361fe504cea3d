// The foot of a proposal's page: what has come of it, and the buttons that this person may use.
import { sentence, session, withStop } from "./api.js";
import { ask, banner, h, tone } from "./dom.js";
import { ago, count, left } from "./format.js";
import { hindered } from "./roles.js";
import { command } from "./signer.js";
import { asks, denialWaits, done, hasApproved, isPlan, stopped, underWay, unsent, waiting, whose } from "./states.js";

const armingTime = 700; // in ms: a tap that was meant for what stood here before must not approve

// send names the revision that is on the screen, so the node refuses it if that is no longer the latest.
export const send = ({ proposal: p, enrolment }, verdict, more) =>
  command("decide", { node: p.node, proposal: p.id, revision: p.revision, digest: p.digest, preview_hash: p.preview_hash, verdict, ...more }, enrolment);

export const button = (kind, label, onclick) => h(`button.${kind}`, { onclick, "data-key": label }, label);

export function armedButton(label, onclick) {
  const approve = button("primary", label, () => approve.ariaDisabled || onclick());
  approve.ariaDisabled = "true";
  setTimeout(() => (approve.ariaDisabled = null), armingTime);
  return approve;
}

const reasonField = (label) => h("label", label, h("input", { name: "reason", maxlength: 500, autocomplete: "off" }));

// askWhy resolves to the fields of a denial, or to null.
export async function askWhy(question) {
  const answer = await ask(question, "Deny", reasonField("Why? The agent gets to read this."));
  return answer && { reason: answer.reason.trim() };
}

// askForHowLong resolves to the fields of a standing decision, or to null. A fleet takes none from a browser.
function askForHowLong(p) {
  const menu = (label, name, options) => h("label", label, h("select", { name }, Object.entries(options).map(([value, words]) => h("option", { value }, words))));
  return ask("Decide for a time?", "Decide",
    h("p", "This also covers the identical writes of ", h("bdi", p.owner), "'s task ", h("bdi", h("b", p.task_name || p.task)),
      ", however many. Nobody is asked about them. hutch standing rm ends it."),
    h("div.menus", menu("Decision", "verdict", { ...(!p.opaque && { approve: "Approve" }), deny: "Deny" }),
      menu("For", "for", { "1h": "1 hour", "8h": "8 hours", "1d": "1 day", "7d": "7 days" })),
    reasonField("Why? The agent gets to read a denial's reason."));
}

function outcomeWords(p) {
  const progress = isPlan(p) && p.plan && `${p.plan.filter(done).length} of ${count(p.plan.filter((write) => !write.opaque).length, "write")} done.`;
  if (underWay(p)) return progress ? `Being sent: ${progress}` : "Sent, waiting for the answer.";
  if (progress && p.state === "sent") return stopped(p) ? (p.reason ? "Not all of it was done." : `Stopped, with ${progress}`) : `Sent: ${progress}`;
  return {
    approved: "Approved, and not yet sent.", sent: p.status ? `Sent. The answer was ${p.status}.` : "Sent.",
    denied: "Denied. Nothing was sent.", expired: "Expired. Nothing was sent.", withdrawn: "Withdrawn.",
    unknown: "It may have been sent: no answer was recorded. Check with the other side, and then say.",
  }[p.state];
}

function outcome(p) {
  const words = outcomeWords(p);
  const kind = p.state === "sent" && stopped(p) ? "bad" : p.status >= 400 ? "wait" : tone(p.state);
  const lasting = p.standing?.filter((vote) => vote.for).map((vote) =>
    h("p.soft", h("bdi", vote.by), ` decided on identical writes for ${vote.for}, as `, h("code", vote.id), vote.also > 0 && `. It covered ${vote.also} more at once`, "."));
  return [(words || p.reason) && banner(kind, words && h("b", words, " "), p.reason && h("bdi", sentence(p.reason))), lasting];
}

// relayed tells of the decisions that wait at the hub, or else of the latest if it came to nothing.
function relayed(p) {
  if (waiting(p).length > 0) return waiting(p).map((d) => banner("wait", h("bdi", whose(d)), ` waits for ${p.node}.`));
  const last = p.decisions?.at(-1);
  const lost = (asks(p) || p.state === "unknown") && { refused: "was refused", expired: "no longer waits", cancelled: "no longer waits" }[last?.state];
  return lost && banner("bad", h("bdi", whose(last)), ` ${lost}`, last.reason ? [": ", h("bdi", withStop(last.reason))] : ".");
}

// foot takes a page with its hindrance, which is why this browser cannot decide, and the name of its key.
export function foot(page, decide, back) {
  const p = page.proposal;
  const open = unsent(p) || p.state === "unknown";
  const leave = h("a.button.apart", { href: back }, "Back to the inbox");
  const hindrance = (open || (p.sending && page.obstacle)) && hindered(page.hindrance); // a node that has left will never tell of the answer
  const age = (open || p.sending) && page.as_of && h("p.soft", `${p.node} is offline. This is as of its last contact, `, ago(page.as_of), ".");
  if (!open || hindrance) return [outcome(p), relayed(p), age, hindrance, h("div.line", leave)];

  const what = isPlan(p) ? "plan" : "write";
  const deny = !denialWaits(p) && button("danger.apart", "Deny", async () => {
    const why = await askWhy(`Deny this ${what}?`);
    if (why) decide("deny", why);
  });
  const approved = hasApproved(p, page.key);
  const approve = asks(p) && !approved && !denialWaits(p) && armedButton("Approve", () => decide("approve"));
  const settle = (kind, label, verdict) => button(kind, label, async () =>
    (await ask(`${label}?`, "Settle it", h("p", "This is final, and goes in the audit log."))) && decide(verdict));
  const lasting = !session.fleet && p.owner && !isPlan(p) && button("plain", "Decide for a time", async () => {
    const { verdict, reason, ...term } = (await askForHowLong(p)) ?? {};
    if (verdict) decide(verdict, { ...term, reason: reason.trim() });
  });
  const votes = p.approvers > 1 && ` · ${p.votes?.length ?? 0} of ${count(p.approvers, "approval")}`;
  const ownVote = approved && (!session.fleet || waiting(p).length === 0) && ", yours among them";
  return [outcome(p), relayed(p), age, h("div.line",
    asks(p) && h("small", left(p.expires), votes, votes && ownVote, lasting && [" · ", lasting]),
    p.state === "unknown" ? [settle("apart", "It was not sent", "was-not-sent"), settle("", "It was sent", "was-sent")] : [deny, approve || leave])];
}
