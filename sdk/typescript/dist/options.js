// Turns a caller's options into a task's description.
const specKeys = ["name", "image", "cpus", "memory", "disk", "priority", "energy", "env", "user", "use", "grants", "steps", "checkpoints"];
export function specOf({ read = [], write = [], deny = [], timeout, ...spec }) {
    const unknown = Object.keys(spec).find((key) => !specKeys.some((known) => known === key));
    if (unknown !== undefined)
        throw new TypeError(`unknown option ${unknown} (use ${specKeys.join(", ")}, timeout, read, write or deny)`);
    const lines = [...read.map((line) => ({ read: line })), ...write.map((line) => ({ write: line })), ...deny.map((line) => ({ deny: line }))];
    return { ...spec, grants: [...(spec.grants ?? []), ...lines], timeout: duration(timeout) };
}
export function duration(seconds) {
    if (seconds === undefined)
        return undefined;
    if (!Number.isFinite(seconds) || seconds <= 0)
        throw new RangeError(`timeout is ${seconds} (give more than 0 seconds)`);
    return `${Math.ceil(seconds * 1000)}ms`;
}
