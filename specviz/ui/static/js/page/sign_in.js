// Warns if cookies are blocked. Gradio would otherwise accept the password and just show its empty form again.

import { el, fill } from "../lib/dom.js";

const PROBE = "specviz-probe=1";

/** Gradio sets both a cross-site cookie and an ordinary one, and needs only one of them. */
function keepsCookies() {
  return ["; SameSite=None; Secure", ""].some((kind) => {
    // biome-ignore lint/suspicious/noDocumentCookie: cookieStore is missing on plain HTTP
    document.cookie = `${PROBE}; Max-Age=2${kind}`;
    return document.cookie.includes(PROBE);
  });
}

const isBlocked = !keepsCookies();
document.body.dataset.signIn = isBlocked ? "blocked" : "open";

if (isBlocked) {
  const direct = el("a", { href: location.href, target: "_blank", rel: "noopener" }, `Open ${location.host} directly`);
  const why =
    window.parent === window
      ? ["Signing in needs a cookie, and this browser blocks them here. Allow them, and reload the page."]
      : ["Signing in needs a cookie, and this browser blocks them inside another site’s frame. ", direct];
  const message = /** @type {HTMLElement} */ (document.getElementById("sv-sign-in"));
  fill(message, el("b", "Sign in to specviz"), el("span", { role: "alert" }, ...why));
}
