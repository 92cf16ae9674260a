// Calls to the server. A failure is an Error whose message names the real cause, and is fit to show.

export class SignedOut extends Error {
  constructor() {
    super("Your sign-in has ended. Your form and your runs are kept.");
  }
}

/** @type {Record<number, string>} */
const REFUSALS = {
  404: "The server has changed since this page was opened. Reload the page.",
  413: "That is more than this server accepts in one request.",
  502: "The server is not running just now. Try again shortly.",
  504: "The server took too long to answer. Try again shortly.",
};

/** @param {string} route @param {RequestInit} options */
async function call(route, options) {
  const reply = await fetch(new URL(route, document.baseURI), options).catch(() => {
    throw new Error("The server cannot be reached. Check your connection, and try again.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) throw new SignedOut();
  const { detail } = await reply.json().catch(() => ({}));
  throw new Error(detail?.reason ?? REFUSALS[reply.status] ?? `The server failed (HTTP ${reply.status}). Try again.`);
}

/** @param {string} route @param {unknown} body @param {RequestInit} [options] @returns {Promise<any>} */
export async function post(route, body, options = {}) {
  const headers = { "Content-Type": "application/json", ...options.headers };
  const reply = await call(route, { ...options, method: "POST", headers, body: JSON.stringify(body) });
  return reply.json().catch(() => {
    throw new Error("The server’s answer was cut off. Check your connection, and try again.");
  });
}

/**
 * Sends a "question": a request that needs no model, and so skips the queue: see ui/server/questions.py.
 * @param {string} what @param {object} [details] @returns {Promise<any>}
 */
export async function ask(what, details = {}) {
  const { answer, error } = await post("specviz/ask", { for: what, ...details });
  if (error) throw new Error(error);
  return answer;
}
