// Tasks on a fleet. Each call runs hutch fleet, so keys, signing and encryption have one implementation.
import { lines } from "./lines.js";
import { specOf } from "./options.js";
import { failure, run, start } from "./program.js";
/** The fleet of the operator's key in the state folder. */
export class Fleet {
    #options;
    constructor(options = {}) {
        this.#options = options;
    }
    /** Starts a command, after any steps, on the best node that matches or on all. It returns the tasks' ids. */
    async dispatch(command, { nodes = [], labels = {}, all = false, inputs = [], ...options } = {}) {
        const spec = { ...specOf(options), steps: [...(options.steps ?? []), { run: command }] };
        const flags = [
            ...nodes.map((name) => `--node=${name}`),
            ...inputs.map((path) => `--in=${path}`),
            ...Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`),
        ];
        const { code, stdout, stderr } = await run(this.#options, this.#args("run", "--detach", `--all=${all}`, ...flags, "-"), taskFile(spec));
        const ids = stdout.match(/\S+/g) ?? [];
        if (code !== 0)
            throw failure(stderr + ids.map((id) => `task ${id} was dispatched\n`).join(""), code);
        relay(stderr);
        return ids;
    }
    /** Returns a task once it has ended, however that was. out is a folder for its /out, and timeout is in seconds. */
    async wait(task, { out, timeout } = {}) {
        const { code, stdout, stderr } = await run(this.#options, this.#args("wait", "--json", ...flag("out", out), "--", task), "", timeout);
        const ended = stdout ? JSON.parse(stdout) : undefined;
        if (ended === undefined || ended.exit_code !== code)
            throw failure(stderr, code); // the command exits as the task did, unless it fails itself
        return ended;
    }
    /** Ends a task, and withdraws its proposals. */
    async cancel(task) {
        const { code, stderr } = await run(this.#options, this.#args("cancel", "--", task));
        if (code !== 0)
            throw failure(stderr, code);
        relay(stderr);
    }
    /** Yields the fleet's events, oldest first. */
    async *events({ after, kinds = [], node, follow = true } = {}) {
        const flags = [...flag("after", after), ...flag("node", node), ...kinds.map((kind) => `--kind=${kind}`)];
        const { child, ended } = start(this.#options, this.#args("events", "--json", `--follow=${follow}`, ...flags));
        let said = "";
        child.stderr.setEncoding("utf8").on("data", (text) => {
            said = text;
            relay(text);
        });
        try {
            for await (const line of lines(child.stdout))
                yield JSON.parse(line);
            const code = await ended;
            if (code !== 0)
                throw failure(said, code);
        }
        finally {
            child.kill();
        }
    }
    #args(verb, ...rest) {
        return ["fleet", verb, ...flag("hub", this.#options.hub), ...flag("hub-ca", this.#options.hubCA), ...rest];
    }
}
function flag(name, value) {
    return value === undefined ? [] : [`--${name}=${value}`];
}
/** Passes on what the command says, such as that a node or the hub is away. */
function relay(said) {
    if (said !== "")
        console.warn(said.trimEnd());
}
/** It is read as YAML, which needs some characters escaped that JSON does not. */
function taskFile(spec) {
    return JSON.stringify(spec).replace(/[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
