/** Yields each whole line. Unlike node:readline, it passes on the failure of its source. */
export declare function lines(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string, void>;
