// The arena from behind the player's shoulder. Throng says what enters, changes and leaves; three.js keeps the scene.

import * as THREE from "three";
import { Client, Lobby } from "throng-client";
import { type Body, type BodyFields, schema } from "./schema";

const TURN_RADIANS_PER_MS = 0.003;

const lobby = new Lobby(new URLSearchParams(location.search).get("server") ?? "http://127.0.0.1:7777", {
  storage: sessionStorage,
});
export const client = new Client(lobby, { schema });
const say = (text: string) => (document.querySelector("#status")!.textContent = text);

// Throng's z is up.
THREE.Object3D.DEFAULT_UP.set(0, 0, 1);
const renderer = new THREE.WebGLRenderer({ canvas: document.querySelector("canvas")! });
const camera = new THREE.PerspectiveCamera(60);
const land = new THREE.Group();
const sun = new THREE.DirectionalLight("white", 1.5);
sun.position.set(1, 2, 3);
const scene = new THREE.Scene().add(land, sun, new THREE.AmbientLight("white", 1));

const cube = new THREE.BoxGeometry();
const paint = (color: THREE.ColorRepresentation) => new THREE.MeshLambertMaterial({ color });
const [ground, stone] = [paint("#27364a"), paint("#66758c")];
const figure = new THREE.CapsuleGeometry(0.4, 1).rotateX(Math.PI / 2).translate(0, 0, 0.9);
const gem = new THREE.OctahedronGeometry(0.5).translate(0, 0, 1);

client.on("zone", ({ size: [width, depth], blocks }) => {
  land.clear();
  for (const { min, max } of [{ min: [0, 0, -1], max: [width, depth, 0] }, ...blocks]) {
    const [from, to] = [new THREE.Vector3(...min), new THREE.Vector3(...max)];
    const block = new THREE.Mesh(cube, to.z > 0 ? stone : ground);
    block.position.lerpVectors(from, to, 0.5);
    block.scale.subVectors(to, from);
    land.add(block);
  }
});

function colourOf({ kind, health }: BodyFields) {
  if (kind === "player") return new THREE.Color().setHSL(health / 300, 0.8, 0.5);
  return new THREE.Color(kind === "drone" || kind === "warden" ? "tomato" : "gold");
}

/** Each body is kept current, so a frame only copies its position. */
export const meshes = new Map<Body, THREE.Mesh<THREE.BufferGeometry, THREE.MeshLambertMaterial>>();

client.on("enter", (body) => {
  const mesh = new THREE.Mesh(body.fields.kind === "player" ? figure : gem, paint(colourOf(body.fields)));
  meshes.set(body, mesh);
  scene.add(mesh);
});
client.on("change", (body, before) => {
  if (before.health !== undefined) meshes.get(body)?.material.color.copy(colourOf(body.fields));
});
client.on("leave", (body) => {
  meshes.get(body)?.removeFromParent().material.dispose();
  meshes.delete(body);
});
client.on("status", ({ state, reason }) => say(reason ?? state));

const keys = new Set<string>();
addEventListener("keydown", ({ code }) => keys.add(code));
addEventListener("keyup", ({ code }) => keys.delete(code));
const axis = (more: string, less: string) => Number(keys.has(more)) - Number(keys.has(less));
let yaw = 0;
client.input = () => ({ forward: axis("KeyW", "KeyS"), yaw, fire: keys.has("Space") });

function fit() {
  renderer.setSize(innerWidth, innerHeight);
  camera.aspect = innerWidth / innerHeight;
  camera.updateProjectionMatrix();
}
addEventListener("resize", fit);
fit();

let drawnAt = 0;
renderer.setAnimationLoop((now) => {
  yaw += axis("KeyA", "KeyD") * (now - drawnAt) * TURN_RADIANS_PER_MS;
  drawnAt = now;
  const { me } = client.frame(now);
  if (!me) return;
  for (const [{ x, y, z }, mesh] of meshes) mesh.position.set(x, y, z);
  camera.position.set(me.x - 9 * Math.cos(yaw), me.y - 9 * Math.sin(yaw), me.z + 7);
  camera.lookAt(me.x, me.y, me.z + 2);
  renderer.render(scene, camera);
});

const signingIn = lobby.signedIn ? Promise.resolve() : lobby.playAsGuest();
signingIn.then(() => client.join()).catch((error) => say(error.message));
