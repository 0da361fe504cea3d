// What a proposal's fields come to, in the words that every page uses.
import { session } from "./api.js";
import { badge, h } from "./dom.js";
import { count, request } from "./format.js";

export const asks = (p) => ["pending", "stale"].includes(p.state);
export const unsent = (p) => asks(p) || (p.state === "approved" && !p.sending);
export const abandoned = (p) => ["denied", "withdrawn", "expired"].includes(p.state);
export const isPlan = (p) => p.method === "PLAN";

// waiting has the decisions at the hub that can still change something.
export const waiting = (p) => (unsent(p) || p.state === "unknown" ? (p.decisions ?? []).filter((d) => d.state === "waiting") : []);
const verdicts = { approve: "approval", deny: "denial", "was-sent": "word that it was sent", "was-not-sent": "word that it was not sent" };
export const verdictName = (verdict) => verdicts[verdict] ?? verdict;
export const whose = (d) => `${d.by}'s ${verdictName(d.verdict)}`;

export function stateBadge(p) {
  if (underWay(p)) return h("span.badge.busy", isPlan(p) ? "being sent" : "awaiting the answer");
  if (isPlan(p) && p.state === "sent" && (p.stopped ?? stopped(p))) return badge("stopped");
  return badge(p.state);
}

export const done = (write) => write.state === "sent" && (!write.status || Math.floor(write.status / 100) === 2); // one that was settled has no status
export const stopped = (p) => Boolean(p.plan?.some((write) => !done(write) && !write.opaque));
export const underWay = (p) => p.state === "approved" && Boolean(p.sending || p.plan?.[0].state);

// headline names a request, or a plan by its step.
export function headline(p) {
  const writes = p.writes ?? p.plan?.length;
  return isPlan(p) ? [h("b", "Plan"), " of the step ", h("bdi", h("b", p.url.replace(/^plan:/, ""))), writes > 0 && `: ${count(writes, "write")}`] : request(p.method, p.url);
}

// A node counts all the keys that share a name before the @ as one approver.
const personOf = (keyName) => keyName.split("@")[0];

// hasApproved tells whether the person at this browser has a vote on it, or one on its way. On a hub, key is the name of the browser's key.
export function hasApproved(p, key = "") {
  if (!session.fleet) return Boolean(p.votes?.includes(session.device.person));
  return p.votes?.includes(`fleet:${personOf(key)}`) || waiting(p).some((d) => d.verdict === "approve" && personOf(d.by) === personOf(key));
}

export const denialWaits = (p) => waiting(p).some((d) => d.verdict === "deny");
