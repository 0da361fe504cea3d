// The node's HTTP API, on its Unix socket.
import { once } from "node:events";
import { open } from "node:fs/promises";
import { request } from "node:http";
import { connect } from "node:net";
import { buffer, json } from "node:stream/consumers";
import { HutchError } from "./errors.js";
import { lines } from "./lines.js";
import { failure, run } from "./program.js";
/** A node on this machine. A call that finds none starts it, and is never sent twice. */
export class Node {
    #options;
    #timeout;
    #folder;
    constructor({ timeout = 600, ...options } = {}) {
        this.#options = options;
        this.#timeout = timeout;
    }
    /** The writes that wait for a person, or to be sent. */
    proposals() {
        return this.call("GET /v1/proposals");
    }
    /** Votes for a proposal as it was read. The node refuses if it has changed since. */
    approve(proposal) {
        return this.#decide(proposal, "approve", "");
    }
    /** Refuses a proposal. Its task is told the reason. */
    deny(proposal, reason = "") {
        return this.#decide(proposal, "deny", reason);
    }
    #decide({ node, id, revision, digest, preview_hash }, verdict, reason) {
        return this.call("POST /v1/decisions", {}, { node, proposal: id, revision, digest, preview_hash, verdict, reason });
    }
    /** Calls any route that answers in JSON. route is its method and path, and values fill the braces in that. */
    async call(route, values = {}, body) {
        return JSON.parse(new TextDecoder().decode(await this.read(route, values, body)));
    }
    /** Is call for an answer in any form. A body of bytes is sent as it is. */
    async read(route, values = {}, body) {
        return buffer(await this.open(route, values, body)).catch(cutOff);
    }
    /** @internal */
    async *events(route, values, body, patient = false) {
        try {
            for await (const line of lines(await this.open(route, values, body, patient))) {
                const event = JSON.parse(line);
                if (event.error !== undefined)
                    throw new HutchError(event.error);
                yield event;
            }
        }
        catch (error) {
            cutOff(error);
        }
    }
    /** @internal */
    async open(route, values, body, patient = false) {
        const [method, path] = route.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(values[name] ?? "")).split(" ");
        const content = body === undefined || body instanceof Uint8Array ? body : JSON.stringify(body);
        const socket = await this.#connect().catch(cutOff);
        const answer = await new Promise((resolve, reject) => {
            let begun;
            socket.setTimeout(patient ? 0 : this.#timeout * 1000, () => {
                (begun ?? socket).destroy(new HutchError("the node has been silent for too long (see hutch ps, or give the Node a longer timeout)"));
            });
            const sent = request({ method, path, host: "hutch", createConnection: () => socket }, (reply) => {
                begun = reply;
                resolve(reply);
            });
            sent.on("error", reject).end(content);
        }).catch(cutOff);
        if (answer.statusCode === 200)
            return answer;
        if (answer.headers["content-type"] !== "application/json") {
            answer.destroy();
            throw new HutchError(`the node does not know ${route} (is it an older hutch? hutch stop ends it)`, answer.statusCode);
        }
        const refusal = (await json(answer).catch(cutOff));
        throw new HutchError(refusal.error, answer.statusCode, refusal.code);
    }
    async #connect() {
        try {
            if (this.#folder !== undefined)
                return await dial(this.#folder);
        }
        catch (error) {
            if (!["ENOENT", "ECONNREFUSED"].includes(error.code ?? ""))
                throw error;
        }
        const status = await run(this.#options, ["status", "--json"], "", this.#timeout); // this starts the node
        if (status.code !== 0)
            throw failure(status.stderr, status.code);
        this.#folder = JSON.parse(status.stdout).home;
        return dial(this.#folder);
    }
}
const O_PATH = 0o10000000; // node:fs has no name for it
async function dial(folder) {
    const handle = await open(folder, O_PATH); // a socket's address holds only 108 bytes
    try {
        const socket = connect(`/proc/self/fd/${handle.fd}/hutch.sock`);
        await once(socket, "connect");
        return socket.on("error", () => { }); // the request hears of it too, once there is one
    }
    finally {
        await handle.close();
    }
}
function cutOff(error) {
    throw error instanceof HutchError ? error : new HutchError(`the node went away, or cut its answer off: ${error}`);
}
