// State that survives a reload. It is in sessionStorage, so a new visit starts on the first screen.
// A browser may deny storage, or have none left: the page then works without.

/** @param {string} key @param {unknown} value @returns {boolean} whether it was stored */
export function remember(key, value) {
  try {
    sessionStorage.removeItem(`specviz ${key}`); // so that a failed write leaves no stale value
    sessionStorage.setItem(`specviz ${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @param {string} key @returns {any} null if there is none */
export function recall(key) {
  try {
    return JSON.parse(sessionStorage.getItem(`specviz ${key}`) ?? "null");
  } catch {
    return null;
  }
}

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

const unstoredVisitor = newId();

/** A random id for this browser, used only to limit how many jobs it has in the queue. */
export function visitor() {
  try {
    localStorage["specviz visitor"] ??= unstoredVisitor;
    return /** @type {string} */ (localStorage["specviz visitor"]);
  } catch {
    return unstoredVisitor;
  }
}

/** Whether the page was navigated to, and not reloaded. If so, its URL overrides the remembered state. */
export function isFreshVisit() {
  const [entry] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  return entry?.type === "navigate";
}
