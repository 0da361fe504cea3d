// Shows raster pictures, judged by their bytes. They are drawn on a canvas, so the browser never takes one for a document, as it would an SVG.
import { fill, h } from "./dom.js";

const maxPixels = 32e6; // a small file can claim a size that would use up a phone's memory
const maxDrawn = 1280; // pixels along the longer side
const maxUnasked = 24e6; // pixels that one view draws by itself. Each further picture is a tap away.

// Each reader returns the width and height that a header claims. It throws if the header is cut off.
const formats = [
  { name: "JPEG", magic: /^\xff\xd8\xff/, size: jpegSize },
  { name: "PNG", magic: /^\x89PNG\r\n\x1a\n\0\0\0\rIHDR/, size: (file) => [file.getUint32(16), file.getUint32(20)] },
  { name: "GIF", magic: /^GIF8[79]a/, size: gifSize },
  { name: "WebP", magic: /^RIFF.{4}WEBPVP8[ LX]/s, size: webpSize },
];

function jpegSize(file) {
  for (let at = 2; file.getUint8(at) === 0xff; ) {
    const marker = file.getUint8(at + 1);
    if (marker >= 0xc0 && marker <= 0xc2) return [file.getUint16(at + 7), file.getUint16(at + 5)];
    const skippable = marker >= 0xe0 || [0xc4, 0xdb, 0xdd].includes(marker); // a decoder might read any other in a way of its own
    if (!skippable) break;
    at += marker === 0xff ? 1 : 2 + file.getUint16(at + 2);
  }
  return [0, 0];
}

// Browsers enlarge a GIF to fit its first frame.
function gifSize(file) {
  const [flags, number] = [file.getUint8(10), (at) => file.getUint16(at, true)];
  let at = 13 + (flags & 0x80 ? 3 * 2 ** ((flags & 7) + 1) : 0);
  while (file.getUint8(at) === 0x21) {
    for (at += 2; file.getUint8(at) > 0; ) at += file.getUint8(at) + 1;
    at++;
  }
  if (file.getUint8(at) !== 0x2c) return [0, 0];
  return [Math.max(number(6), number(at + 1) + number(at + 5)), Math.max(number(8), number(at + 3) + number(at + 7))];
}

function webpSize(file) {
  const bits = (at, from, length) => (file.getUint32(at, true) >>> from) & (2 ** length - 1);
  switch (String.fromCharCode(file.getUint8(15))) {
    case " ": return [bits(26, 0, 14), bits(26, 16, 14)];
    case "L": return [bits(21, 0, 14) + 1, bits(21, 14, 14) + 1];
    default: return [bits(24, 0, 24) + 1, bits(26, 8, 24) + 1];
  }
}

// readPicture returns null unless the bytes start as one of the formats does.
export function readPicture(bytes) {
  const start = String.fromCharCode(...bytes.subarray(0, 16));
  const format = formats.find(({ magic }) => magic.test(start));
  if (!format) return null;
  try {
    const [width, height] = format.size(new DataView(bytes.buffer, bytes.byteOffset, bytes.length));
    return width > 0 && height > 0 ? { bytes, format: format.name, width, height } : null;
  } catch {
    return null;
  }
}

let decoding = Promise.resolve(); // one at a time, to bound the memory

async function paint({ bytes, format }) {
  const bitmap = await createImageBitmap(new Blob([bytes], { type: `image/${format.toLowerCase()}` }));
  const scale = Math.min(1, maxDrawn / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas", { width, height, role: "img", "aria-label": "A picture from the task" });
  canvas.getContext("2d").drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas;
}

const drawnPixels = new WeakMap(); // by the signal of a view

export function pictureView(picture, signal) {
  const what = `${picture.format}, ${picture.width.toLocaleString()} × ${picture.height.toLocaleString()}`;
  if (picture.width * picture.height > maxPixels) return h("p.soft", `${what}: that is too large to show.`);
  const figure = h("figure.picture");
  const draw = () => {
    decoding = decoding.then(() => signal.aborted || paint(picture).then(
      (canvas) => fill(figure, canvas, h("figcaption.soft", `The task's own picture: ${what}.`)),
      () => fill(figure, h("p.soft", `It starts as a ${picture.format}, but cannot be drawn.`))));
    return fill(figure);
  };
  drawnPixels.set(signal, (drawnPixels.get(signal) ?? 0) + Math.min(picture.width * picture.height, maxDrawn ** 2));
  return drawnPixels.get(signal) <= maxUnasked ? draw() : fill(figure, h("button", { onclick: draw }, `Show the ${picture.format}`));
}
