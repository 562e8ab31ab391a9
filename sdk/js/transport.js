// Carries packets over WebTransport datagrams, or over a WebSocket where UDP does not get through.

import { afterRunning } from "./patience.js";

/** @typedef {"webtransport" | "websocket"} TransportName */
/**
 * @typedef {object} Transport
 * @property {TransportName} name
 * @property {() => boolean} isBusy Whether a packet would wait in a queue, and so be stale when it left.
 * @property {(packet: Uint8Array<ArrayBuffer>) => void} send
 * @property {() => void} close
 */
/** @typedef {{ onPacket(packet: Uint8Array): void, onClose(): void }} Listener */

/** A network that blocks UDP says nothing, so after this long WebSocket is tried too. */
const HEAD_START_MS = 1500;
const OPEN_MS_MAX = 10_000;
/** A battle's snapshot is several datagrams, and many snapshots come while a slow frame is being drawn. */
const DATAGRAMS_INCOMING_MAX = 256;
/** A browser sends this many without waiting for the page to hear of each, which on a slow page takes a frame. */
const DATAGRAMS_OUTGOING_MAX = 32;
const WEBSOCKET_BYTES_QUEUED_MAX = 8 << 10;
/** Closing a WebTransport throws away what it has not sent, such as the packet that gives up a seat. */
const LINGER_MS = 250;

/** What stands in where the runtime has no `WebSocket`. */
export const platform = { WebSocket: globalThis.WebSocket };

/** @param {string} hex */
export function fromHex(hex) {
  return Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/**
 * @param {URL} server
 * @param {string[]} hashes
 * @param {Listener} listener
 * @returns {Promise<Transport>}
 */
async function openWebTransport(server, hashes, { onPacket, onClose }) {
  // A server behind a proxy may name another address for UDP.
  const udp = server.searchParams.get("udp");
  if (udp) server = new URL(`https://${udp}`);
  // A browser tries only one of a name's addresses over UDP, and a server listens on IPv4's loopback by default.
  const host = server.hostname === "localhost" ? "127.0.0.1" : server.hostname;
  const serverCertificateHashes = hashes.map((hash) => ({ algorithm: "sha-256", value: fromHex(hash) }));
  const session = new WebTransport(`https://${host}:${server.port || (server.protocol === "https:" ? 443 : 80)}/play`, { serverCertificateHashes });
  const closed = session.closed.catch(() => {});
  await session.ready.finally(afterRunning(OPEN_MS_MAX, () => session.close()));
  closed.then(onClose);

  /** @type {WebTransportDatagramDuplexStream & { createWritable?(): WritableStream }} */
  const datagrams = session.datagrams;
  // Browsers know each limit by one of two names.
  Object.assign(datagrams, { incomingHighWaterMark: DATAGRAMS_INCOMING_MAX, incomingMaxBufferedDatagrams: DATAGRAMS_INCOMING_MAX });
  Object.assign(datagrams, { outgoingHighWaterMark: DATAGRAMS_OUTGOING_MAX, outgoingMaxBufferedDatagrams: DATAGRAMS_OUTGOING_MAX });
  const writer = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
  datagrams.readable.pipeTo(new WritableStream({ write: onPacket })).then(onClose, onClose);
  let unwritten = 0;
  return {
    name: "webtransport",
    isBusy: () => unwritten > 0,
    send(packet) {
      unwritten++;
      writer.write(packet).then(() => unwritten--, onClose);
    },
    close: () => void setTimeout(() => session.close(), LINGER_MS),
  };
}

/**
 * @param {URL} server
 * @param {Listener} listener
 * @returns {Promise<Transport>}
 */
async function openWebSocket(server, { onPacket, onClose }) {
  const socket = new (globalThis.WebSocket ?? platform.WebSocket)(`${server.protocol === "https:" ? "wss" : "ws"}://${server.host}/play`);
  socket.binaryType = "arraybuffer";
  await new Promise((resolve, reject) => {
    socket.onopen = resolve;
    // Node 20 reports a refused connection only as an error.
    socket.onclose = socket.onerror = () => reject(new Error("the server cannot be reached"));
  }).finally(afterRunning(OPEN_MS_MAX, () => socket.close()));
  socket.onmessage = ({ data }) => onPacket(new Uint8Array(data));
  socket.onclose = onClose;
  return {
    name: "websocket",
    isBusy: () => socket.bufferedAmount > WEBSOCKET_BYTES_QUEUED_MAX,
    send(packet) {
      if (socket.readyState === socket.OPEN) socket.send(packet);
    },
    close: () => socket.close(),
  };
}

/**
 * Opens the transport that is `wanted`, or else the best that works.
 * @param {URL} server
 * @param {string[]} hashes Of the server's WebTransport certificates.
 * @param {Listener} listener
 * @param {TransportName} [wanted]
 */
export function openTransport(server, hashes, listener, wanted) {
  const openers = {
    webtransport: (/** @type {Listener} */ gated) => openWebTransport(server, hashes, gated),
    websocket: (/** @type {Listener} */ gated) => openWebSocket(server, gated),
  };
  return wanted ? openers[wanted](listener) : race(openers.webtransport, openers.websocket, listener);
}

/**
 * Gives the first a head start, and takes whichever opens sooner. A busy machine slows both, so the first still wins.
 * @param {(listener: Listener) => Promise<Transport>} first
 * @param {(listener: Listener) => Promise<Transport>} second
 * @param {Listener} listener Hears only from the winner.
 * @returns {Promise<Transport>}
 */
async function race(first, second, { onPacket, onClose }) {
  /** @type {typeof first | undefined} */
  let winner;
  const enter = async (/** @type {typeof first} */ open) => {
    const transport = await open({ onPacket: (packet) => winner === open && onPacket(packet), onClose: () => winner === open && onClose() });
    if ((winner ??= open) !== open) transport.close();
    return transport;
  };
  const leader = enter(first);
  await new Promise((resolve) => {
    const cancel = afterRunning(HEAD_START_MS, () => resolve(null));
    leader.finally(cancel).then(resolve, resolve);
  });
  if (winner) return leader;
  return Promise.any([leader, enter(second)]).catch(({ errors }) => Promise.reject(errors[1]));
}
