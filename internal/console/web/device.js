import { failure, get, live, post, sentence, session } from "./api.js";
import { ask, banner, card, facts, fill, h } from "./dom.js";
import { ago } from "./format.js";
import { fingerprint } from "./jws.js";
import { forgetKey, identity } from "./signer.js";

export function device(_, signal) {
  const { id, name, person, roles, paired } = session.device;
  const outcome = h("div");
  async function signOut() {
    if (!(await ask("Sign this browser out?", "Sign out", h("p", "It will need a new link from hutch console.")))) return;
    try {
      if (session.fleet) await forgetKey(); // first, since the page reloads as soon as any request finds it signed out
      await post("sign-out");
      location.reload();
    } catch (error) {
      fill(outcome, failure(error));
    }
  }
  return h("div.stack.narrow",
    h("div.line", h("h1", "You"), h("button.danger.apart", { onclick: signOut }, "Sign out")), outcome,
    live(h("div.stack"), signal, async () => (await get("session", {}, signal)).problems, (problems) => problems?.map((problem) => banner("wait", sentence(problem)))),
    card("This browser", facts(["Paired by", person], ["Roles", !session.fleet && roles.join(", ")], ["Browser", name], ["Paired", ago(paired)], ["Id", h("code", id)])),
    session.fleet && live(h("div"), signal, tagged, key));
}

// The tag gives each of a person's browsers a name of its own.
async function tagged() {
  const own = await identity();
  return { ...own, tag: (await fingerprint(own.publicKey)).slice(0, 6) };
}

function key({ publicKey, operator, tag }) {
  return card("Its key",
    operator ? banner("good", `Enrolled as ${operator.name}, with the roles: ${operator.roles.join(", ")}.`) : [
      banner("wait", "Not enrolled, so it can look but not decide."),
      h("p", "Ask the fleet's admin to run this, with your name in it. Keys that share a name before the @ share one vote."),
      h("pre", `hutch fleet keys add --browser -- NAME@browser-${tag} ${publicKey}`),
      h("p.soft", "That lets it approve and deny. With --role approve,dispatch it can rewind and cancel too.")],
    facts(["Key", h("code", { id: "key" }, publicKey)], ["Fleet", h("code", session.fleet)]),
    h("p.soft", "The private half stays in this browser. Only nodes that joined with --allow browser obey it."));
}
