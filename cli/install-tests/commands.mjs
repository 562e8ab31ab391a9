import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs a program to its end, and returns what it printed. It rejects if that fails. */
export async function output(program, args, options = {}) {
  const env = { ...process.env, THRONG_ADMIN_TOKEN: "admin-token" };
  const { stdout } = await promisify(execFile)(program, args, { env, ...options }).catch((error) => {
    throw new Error(error.message + error.stdout);
  });
  return stdout;
}

export const throng = (...args) => output(process.env.THRONG_BIN, args);

/** The report of a short run of bots. */
export const bots = async (url, count) => JSON.parse(await throng("bots", url, "--count", count, "--seconds", "1", "--json"));
