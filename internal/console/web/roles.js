// Says why a button would be of no use, so that pages need not offer it. The node still judges every command.
import { sentence, session } from "./api.js";
import { banner, link } from "./dom.js";
import { identity } from "./signer.js";

const actions = { approve: "approve or deny", dispatch: "rewind or cancel" };

// obstacle is "" if this browser can command the node of a task's or proposal's page in a role. On a lone node the server says who may.
export async function obstacle(role, page = {}) {
  if (!session.fleet) return "";
  if (page.obstacle) return sentence(page.obstacle);
  try {
    const { operator } = await identity();
    if (!operator) return `This browser's key is not enrolled, so it cannot ${actions[role]}.`;
    return operator.roles.includes(role) ? "" : `This browser's key lacks the role ${role}, so it cannot ${actions[role]}.`;
  } catch (error) {
    if (error.unreachable || error.refused || error.name === "AbortError") throw error;
    return sentence(error.message); // it has no key, and can still look
  }
}

// hindered shows an obstacle. The page You has the remedy for those of the key.
export const hindered = (words) => words && banner("", words, words.startsWith("This browser") && [" ", link("device", {}, "See its key")]);
