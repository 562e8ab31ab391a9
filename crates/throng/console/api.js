// The admin routes. The token lasts as long as the tab.

const TOKEN = "throng.admin-token";
const REQUEST_MS_MAX = 15_000;

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status The HTTP status, or 0 with no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const session = {
  /** Whether the page is served by `throng demo`. */
  isDemo: false,
  get token() {
    return sessionStorage.getItem(TOKEN);
  },
  set token(token) {
    if (token === null) sessionStorage.removeItem(TOKEN);
    else sessionStorage.setItem(TOKEN, token);
  },
};

/** The nodes to ask, best first. */
let servers = [location.origin];

/** Notes the cluster's nodes, so that the page outlives the one that served it. */
export function knowNodes(/** @type {string[]} */ urls) {
  const isPrivate = (/** @type {string} */ url) => /^(https:|http:\/\/(localhost|127(\.\d+){3}):\d+$)/.test(url);
  servers = [...new Set([servers[0], location.origin, ...urls.filter(isPrivate).map((url) => new URL(url).origin)])];
}

/**
 * @param {string} method
 * @param {string} route What follows `/api/admin/`.
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(method, route, body) {
  if (!/^[!-~]+$/.test(session.token ?? "")) throw new Refusal("that is not the admin token", 401);
  const headers = { authorization: `Bearer ${session.token}`, "content-type": "application/json" };
  const request = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(REQUEST_MS_MAX) };
  const [server] = servers, response = await fetch(`${server}/api/admin/${route}`, request).catch(() => {
    if (server === servers[0] && !session.isDemo) servers = [...servers.slice(1), server];
    throw new Refusal("the server cannot be reached", 0);
  });
  session.isDemo ||= response.headers.has("throng-demo");
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(answer.error ?? `the server answered ${response.status}`, response.status);
  return answer;
}

/**
 * @param {string} route
 * @param {Record<string, string>} [query]
 */
export const get = (route, query) => call("GET", query ? `${route}?${new URLSearchParams(query)}` : route);
