// On a hub the browser signs what a person does, and checks what a node has signed. On a lone node neither is needed.
import { get, post, session } from "./api.js";
import { serverTime } from "./format.js";
import { base64url, claims, fingerprint, hex, read, sha256, sign } from "./jws.js";

const commandLife = 24 * 60 * 60; // in seconds, so that it reaches a node that is away

const result = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function keyStore(mode) {
  const opening = indexedDB.open("hutch", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
  return (await result(opening)).transaction("keys", mode).objectStore("keys");
}

// ownKey makes this browser's key for the fleet at first use. No script can export its private half.
async function ownKey() {
  const stored = async () => result((await keyStore("readonly")).get(session.fleet));
  if (!(await stored())) {
    const pair = await crypto.subtle.generateKey("Ed25519", false, ["sign"]).catch(() => {
      throw new Error("this browser cannot make an Ed25519 key: update it, or use hutch fleet");
    });
    const key = { privateKey: pair.privateKey, publicKey: base64url(await crypto.subtle.exportKey("raw", pair.publicKey)) };
    await result((await keyStore("readwrite")).add(key, session.fleet)).catch(() => {}); // another tab was first
    navigator.storage?.persist?.();
  }
  return stored();
}

// forgetKey waits for the commit, which a reload would abort.
export async function forgetKey() {
  const { transaction } = (await keyStore("readwrite")).delete(session.fleet);
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: () => reject(transaction.error) }));
}

// identity is the key, with the operator that an admin has enrolled it as, if any.
export async function identity() {
  const [key, { operators }] = await Promise.all([ownKey(), get("session")]);
  return { ...key, operator: operators?.find((operator) => operator.key === key.publicKey) };
}

// keyName is the name under which this browser's key is enrolled, if it is.
export const keyName = async () => (session.fleet ? (await identity().catch(() => ({}))).operator?.name : undefined);

// adminAfter follows handovers from the key that founded the fleet.
async function adminAfter(handovers = []) {
  let [admin, recovery] = [session.admin, undefined];
  for (const signed of handovers) {
    const handover = await read(signed, claims(signed).signer === "admin" ? admin : recovery, session.fleet, "handover");
    [admin, recovery] = [handover.admin, handover.recovery ?? recovery];
  }
  return admin;
}

// enrolled traces a node's keys to the founder's, whose fingerprint is the fleet's id.
async function enrolled(enrolment) {
  if ((await fingerprint(session.admin)) !== session.fleet) throw new Error("the admin's key is not this fleet's");
  // The last line is the invite. Each line's key signs the line before: a node has one more for each restore and rotation.
  const lines = enrolment.split("\n");
  const signedInvite = lines.pop();
  const invite = await read(signedInvite, await adminAfter(claims(signedInvite).body.admins), session.fleet, "invite");
  let node = await read(lines.pop() ?? "", invite.key, session.fleet, "enrol");
  let keys = [node.key]; // at its present address
  while (lines.length > 0) {
    const successor = await read(lines.pop(), node.key, session.fleet, "enrol");
    if (successor.name !== node.name) throw new Error("the node was restored under another name");
    [node, keys] = [successor, successor.id ? [...keys, successor.key] : [successor.key]];
  }
  if (invite.count ? !node.name.startsWith(`${invite.name}-`) : node.name !== invite.name) throw new Error("the node was invited under another name");
  return { name: node.name, keys };
}

// vouched returns the proposal as its node signed it, whatever the hub says beside that.
export async function vouched({ proposal, signed, enrolment }) {
  if (!session.fleet) return proposal;
  try {
    const node = await enrolled(enrolment);
    const p = await Promise.any(node.keys.map((key) => read(signed, key, session.fleet, "proposal"))).catch(({ errors }) => Promise.reject(errors[0]));
    if (p.id !== proposal.id || p.node !== node.name) throw new Error("the signature is for another proposal");
    if ((await sha256(p.preview)) !== p.preview_hash) throw new Error("the preview is not the one that a decision would name");
    return p;
  } catch (error) {
    throw Object.assign(new Error(`this proposal is not shown, since it cannot be traced to its node: ${error.message}`), { refused: true });
  }
}

// command decides, rewinds or cancels.
export async function command(kind, body, enrolment) {
  if (!session.fleet) return post("act", kind === "decide" ? { kind, decision: body } : { kind, ...body });
  const [node, { privateKey, operator }] = await Promise.all([enrolled(enrolment), identity()]);
  if (!operator) throw Object.assign(new Error("this browser's key is not enrolled: see the page You"), { refused: true });
  const signed = await sign(privateKey, operator.name, {
    fleet: session.fleet, to: `${node.name}/${await fingerprint(node.keys[0])}`, kind,
    id: hex(crypto.getRandomValues(new Uint8Array(6))), exp: Math.floor(serverTime() / 1000) + commandLife, body,
  });
  return post("act", { kind, signed });
}
