// Tokens that hold part of a character. Their labels give the bytes, as <0xE4>. An older file has U+FFFD in that
// place, and the bytes are recovered from the character that those tokens decode to together.

/** @typedef {{text: string, label?: string}} Piece */

const LONGEST_RUN = 16; // tokens; it bounds the search
const LOST = "\ufffd";

/** @type {WeakMap<Piece, string>} recovered labels, stored separately so that an opened file is saved unchanged */
export const recovered = new WeakMap();

/**
 * A label's text before its first partial-character byte, and all such bytes in hex.
 * @param {string} label
 */
export function looseBytes(label) {
  const found = [...label.matchAll(/<0x([\dA-F]{2})>|\ufffd/g)];
  return { before: label.slice(0, found[0]?.index ?? 0), bytes: found.map(([, hex]) => hex ?? "??") };
}

/** @param {Piece[]} tokens the tokens of a lane's text, in order */
export function recoverBytes(tokens) {
  /** @type {Piece[]} */
  let run = [];
  for (const token of tokens) {
    if (token.label?.includes(LOST)) run.push(token);
    if (!token.text) continue;
    if (run.at(-1) === token && run.length <= LONGEST_RUN && token.text.length < 100) {
      const labels = run.map(({ label = "" }) => label);
      for (const [index, bytes] of share(new TextEncoder().encode(token.text), labels)?.entries() ?? []) {
        recovered.set(run[index], spell(bytes));
      }
    }
    run = [];
  }
}

/**
 * Splits `bytes` into parts that, decoded separately, equal `labels`.
 * @param {Uint8Array} bytes
 * @param {string[]} labels
 * @returns {Uint8Array[] | null}
 */
function share(bytes, [label, ...others]) {
  if (label === undefined) return bytes.length ? null : [];
  // Each U+FFFD stands for one byte, except that the last may stand for up to three.
  const least = new TextEncoder().encode(label.replaceAll(LOST, "?")).length;
  for (let size = least; size <= Math.min(least + 2, bytes.length); size++) {
    const part = bytes.subarray(0, size);
    const rest = new TextDecoder().decode(part) === label && share(bytes.subarray(size), others);
    if (rest) return [part, ...rest];
  }
  return null;
}

/** @param {Uint8Array} bytes whole characters, with a part of one at either end */
function spell(bytes) {
  const hex = (/** @type {Uint8Array} */ loose) => [...loose].map((byte) => `<0x${byte.toString(16).toUpperCase()}>`);
  const start = bytes.findIndex((byte) => byte >> 6 !== 0b10);
  if (start < 0) return hex(bytes).join("");
  const whole = new TextDecoder().decode(bytes.subarray(start), { stream: true });
  const end = start + new TextEncoder().encode(whole).length;
  return [...hex(bytes.subarray(0, start)), whole, ...hex(bytes.subarray(end))].join("");
}
