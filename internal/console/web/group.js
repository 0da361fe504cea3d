// One decision for many proposals. It covers only those on the screen, each at the revision that is shown.
import { get, live, refresh, sentence, session } from "./api.js";
import { armedButton, askWhy, button, send } from "./decision.js";
import { banner, facts, fill, h, link } from "./dom.js";
import { count } from "./format.js";
import { plan } from "./plan.js";
import { preview } from "./preview.js";
import { loadProposal, requestFacts, warnings } from "./proposal.js";
import { where } from "./records.js";
import { hindered, obstacle } from "./roles.js";
import { keyName } from "./signer.js";
import { asks, denialWaits, hasApproved, headline, stateBadge, waiting, whose } from "./states.js";

const maxMembers = 100;
const maxLines = 5000; // of all the previews together
const maxBody = 128 << 10; // of each that is fetched to be shown
const lanes = 4; // requests at once, which leaves the browser a connection for the page's news

async function inLanes(jobs, work) {
  const queue = [...jobs];
  await Promise.all(Array.from({ length: lanes }, async () => {
    while (queue.length > 0) await work(queue.shift());
  }));
}

const groupBy = (items, key) => [...Map.groupBy(items, key).values()];

// Members share a section only if all that it shows is true of each.
const look = ({ page: { proposal: p } }) => JSON.stringify([p.digest, p.preview_hash, p.plan, p.state, p.may_repeat, p.missed]);

// thatFit leaves the later members out once the previews would be too long to draw. A body that is shown verbatim is folded.
export function thatFit(members) {
  const linesOf = ({ proposal: p, verbatim }) => (verbatim ? 50 : p.preview.split("\n").length + p.preview.length / 100 + (p.plan?.length ?? 0));
  const drawn = new Set();
  let lines = 0;
  for (const [i, member] of members.entries()) {
    if (!drawn.has(look(member))) lines += linesOf(member.page);
    if (lines > maxLines) return members.slice(0, Math.max(i, 1));
    drawn.add(look(member));
  }
  return members;
}

async function loadMembers(query, signal) {
  const { items, next } = await get("proposals", query, signal);
  const asking = items.filter(asks).reverse();
  const oldest = asking.slice(0, maxMembers).map((row) => ({ ref: where(row.node, row.id) }));
  await inLanes(oldest, async (member) => (member.page = await loadProposal({ ...member.ref, bare: 1 }, signal)));
  const members = thatFit(oldest);
  return { members, more: Boolean(next) || asking.length > members.length, hindrance: await obstacle("approve"), key: await keyName() };
}

// query picks the members, as it would a list.
export function group(query, back, signal) {
  let loaded; // only once, so that a proposal which arrives later cannot slip under the button
  const load = async () => {
    loaded ??= await loadMembers(query, signal);
    return Boolean(loaded);
  };
  return live(h("article.card.stack.proposal", h("p.empty", "Loading…")), signal, load, () => review(loaded, back, signal));
}

function review({ members, more, hindrance, key }, back, signal) {
  const leave = h("a.button.apart", { href: back }, "Back to the inbox");
  if (members.length === 0) return [h("p.empty", "None of these waits for a decision any more."), h("div.decide.line", leave)];
  const foot = h("div.stack.tight");
  let busy = false;

  // These need a look at their own pages, which tell what changed or what they may repeat.
  const alone = ({ page: { proposal: p } }) => p.revision > 1 || p.may_repeat;
  const asShown = (m) => asks(m.now) && m.now.revision === m.page.proposal.revision;
  const open = (m) => asShown(m) && !m.now.obstacle && !denialWaits(m.now);
  const deniable = () => members.filter((m) => open(m) && m.box.checked);
  const approvable = () => deniable().filter((m) => !alone(m) && !hasApproved(m.now, key));

  // Each node gets its decisions oldest first, and one at a time.
  async function decide(chosen, verdict, more) {
    if (busy) return;
    busy = true;
    drawFoot();
    await inLanes(groupBy(chosen, (m) => m.now.node), async (ofNode) => {
      for (const m of ofNode) {
        m.error = await send(m.page, verdict, more).then(() => null, (error) => error);
        if (m.error && !m.error.refused) return; // the rest would each wait in vain
      }
    });
    await follow().catch(() => {});
    busy = false;
    drawFoot();
    refresh();
  }

  let offered;
  function drawFoot() {
    const [yes, no] = [approvable(), deniable()];
    const offer = JSON.stringify([busy, members.filter(open).length, [yes, no].map((some) => some.map((m) => m.ref))]);
    if (offer === offered) return;
    offered = offer;
    if (busy) return void fill(foot, banner("busy", session.fleet ? "Telling the nodes…" : "Telling the node…"));
    if (hindrance) return void fill(foot, hindered(hindrance), h("div.line", leave));
    const deny = async () => {
      const why = await askWhy(`Deny ${count(no.length, "proposal")}?`);
      if (why) decide(no, "deny", why);
    };
    fill(foot, h("div.line", h("small", `${members.filter(open).length} of ${members.length} still open`),
      no.length > 0 && button("danger.apart", `Deny ${no.length}`, deny),
      yes.length > 0 ? armedButton(`Approve ${yes.length}`, () => decide(yes, "approve")) : leave));
  }

  function status(m) {
    const p = m.now;
    if (p.gone) return h("small", "It is no longer kept.");
    if (p.obstacle && asks(p)) return h("small", sentence(p.obstacle));
    if (!asks(p)) return [stateBadge(p), p.status > 0 && h("small", ` answered ${p.status}`)];
    if (p.revision !== m.page.proposal.revision) return [stateBadge(p), h("small", " It has changed since this page was made. Open it.")];
    if (waiting(p).length > 0) return waiting(p).map((d) => h("small", h("bdi", whose(d)), " waits. "));
    if (hasApproved(p, key)) return h("small", `You have approved it. It needs ${p.approvers - p.votes.length} more.`);
    if (m.error) return h("small.bad", m.error.refused ? sentence(m.error.message) : "No answer came. Deciding again is safe.");
    const last = p.decisions?.at(-1);
    if (last?.reason) return h("small", h("bdi", whose(last)), ` is ${last.state}: `, h("bdi", last.reason));
    return alone(m) && h("small", "To approve this one, open it.");
  }

  function drawRows() {
    for (const m of members) {
      fill(m.status, status(m));
      m.box.disabled = Boolean(hindrance) || !open(m);
      m.box.style.visibility = open(m) ? "" : "hidden";
    }
    for (const { same, notes } of alike) notes.hidden = !same.some(asShown);
  }

  // follow draws every answer, since a decision asks too, and its older answer may have come last.
  async function follow() {
    const { items } = await get("proposals/rows", { of: members.map(({ ref }) => `${ref.id}/${ref.node || ""}`).join(",") }, signal);
    for (const [i, m] of members.entries()) m.now = items[i] ?? { ...m.now, state: "", gone: true };
    drawRows();
    drawFoot();
  }

  function memberRow(m) {
    const p = m.page.proposal;
    m.now = p;
    m.status = h("div");
    m.box = h("input", { type: "checkbox", checked: "checked", "aria-label": `Include proposal ${p.id}`, onchange: drawFoot });
    const files = p.attachments?.length > 0 && ` · ${count(p.attachments.length, "attachment")}`;
    return h("li", h("label.tick", m.box), h("div",
      link("inbox", { ...Object.fromEntries(new URLSearchParams(back.split("?")[1])), ...m.ref }, h("bdi", p.task_name || p.task), session.fleet && ` on ${p.node}`),
      h("small", p.owner && [" (", h("bdi", p.owner), ")"], " ", h("code", p.id.slice(0, 6)), files), m.status));
  }

  const alike = groupBy(members, look).map((same) => ({ same, notes: h("div.stack.tight", warnings(same[0].page.proposal)) }));
  const commonFacts = groupBy(members, ({ page: { proposal: p } }) => JSON.stringify([p.headers, p.secret])).length === 1;
  const sections = alike.map(({ same, notes }) => {
    const { page, ref } = same[0];
    return h("section.stack.tight.member", h("h2.request", headline(page.proposal)), notes, page.proposal.plan && plan(page.proposal),
      preview(page, ref, signal, maxBody), !commonFacts && facts(...requestFacts(page.proposal)), h("ul.events", same.map(memberRow)));
  });
  const follower = live(h("div"), signal, () => follow().then(() => true), () => null);
  return [
    h("div.stack.tight", h("h1", count(members.length, "proposal")),
      h("p.soft", alike.length === 1 ? "All are the same request. " : `They are ${alike.length} different requests, oldest first. `,
        "A decision covers the ticked ones, and none that comes later."),
      more && banner("wait", "There may be more than these. Review the group again afterwards.")),
    sections,
    commonFacts && h("div.member", facts(...requestFacts(members[0].page.proposal).map(([name, value]) => [`${name} of each`, value]))),
    h("div.decide.stack.tight", follower, foot),
  ];
}
