// Repeats a reading for as long as its page is open, and rests while nobody can see it.

import { messageOf } from "./api.js";

/**
 * @param {AbortSignal} signal Ends it.
 * @param {() => Promise<number>} read Gives the seconds until the next reading.
 * @param {(problem: string | null) => void} report Is told after each reading why it failed, if it did.
 */
export async function poll(signal, read, report) {
  for (let first = true; !signal.aborted; first = false) {
    let seconds = 1;
    try {
      if (first || !document.hidden) {
        seconds = await read();
        report(null);
      }
    } catch (error) {
      seconds = 3;
      report(messageOf(error));
    }
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}
