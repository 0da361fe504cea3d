/** Single files in a sandbox. A relative path starts from /task. Links are followed. */
export class Files {
    #node;
    #task;
    constructor(node, task) {
        this.#node = node;
        this.#task = task;
    }
    /** A file that is missing gives a HutchError with the status 404. */
    read(path) {
        return this.#node.read("GET /v1/tasks/{task}/file?path={path}", { task: this.#task, path });
    }
    async readText(path) {
        return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await this.read(path));
    }
    /** Makes the folders above the file too. One that exists keeps its owner and mode, but becomes executable if mode is. */
    async write(path, content, mode = 0o644) {
        const values = { task: this.#task, path, mode: mode.toString(8) };
        await this.#node.call("PUT /v1/tasks/{task}/file?path={path}&mode={mode}", values, Buffer.from(content));
    }
}
