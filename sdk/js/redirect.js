// The page's half of OpenID Connect: a trip to the issuer for an authorization code, guarded by PKCE, `state` and `nonce`.

/** What this tab asked for, while it is away. */
const TRIP = "throng.sign-in";
const ANSWER_PARAMETERS = ["code", "state", "iss", "error", "error_description", "session_state", "scope"];

/** @typedef {{ issuer: string, authorization_endpoint: string, client_id: string, scope: string }} Authorization */
/** @typedef {{ issuer: string, name?: string, upgrade?: boolean }} Wish */

/** @param {Uint8Array} bytes */
const base64url = (bytes) => btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const secret = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/**
 * Sends the browser to an issuer, which sends it back to this page.
 * @param {Authorization} authorization
 * @param {Wish} wish
 */
export async function leaveForIssuer({ issuer, authorization_endpoint, client_id, scope }, wish) {
  const [state, nonce, code_verifier] = [secret(), secret(), secret()], redirect_uri = location.origin + location.pathname;
  const code_challenge = base64url(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(code_verifier))));
  const asked = { response_type: "code", client_id, scope, redirect_uri, state, nonce, code_challenge, code_challenge_method: "S256" };
  const url = new URL(authorization_endpoint);
  for (const [name, value] of Object.entries(asked)) url.searchParams.set(name, value);
  sessionStorage.setItem(TRIP, JSON.stringify({ state, iss: issuer, login: { ...wish, nonce, code_verifier, redirect_uri } }));
  location.assign(url);
}

/**
 * What to send the lobby, if the page has just come back from an issuer. It throws if that gave no code.
 * @returns {(Wish & { code: string }) | null}
 */
export function takeCode() {
  const url = new URL(location.href), answer = Object.fromEntries(url.searchParams);
  const trip = JSON.parse(sessionStorage.getItem(TRIP) ?? "null");
  // An answer that this tab did not ask for is somebody else's.
  if (!trip || answer.state !== trip.state) return null;
  sessionStorage.removeItem(TRIP);
  for (const name of ANSWER_PARAMETERS) url.searchParams.delete(name);
  history.replaceState(history.state, "", url);
  if ((answer.iss ?? trip.iss) !== trip.iss) throw new Error("the answer is from another issuer than the one that was asked");
  if (!answer.code) throw new Error(`signing in failed: ${answer.error_description ?? answer.error ?? "no code came back"}`);
  return { ...trip.login, code: answer.code };
}
