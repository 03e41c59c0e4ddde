// An event only says that the page is out of date, and the page then reads again. So the rules for
// applying events stay in the projections, and a lost connection needs no position to resume from.

import { request } from "./api.js";
import { store, useEffect, useState } from "./preact.js";

const REST_MS = 250;
const RETRY_MS = 2000;
const SILENCE_MS = 30_000; // three of the gateway's heartbeats
const FLOOD_BYTES_PER_SECOND = 2e6;

const changes = store(0);
export const refresh = () => changes.set(changes.get() + 1);
export const connection = store("connecting");

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Refreshes the page on each event of a `kind` or an `id`, or whose name matches `names`. */
export function useEvents({ kind, id, names = /./ }) {
  useEffect(() => {
    let following;
    // A browser has six connections to a host, so hidden tabs must give theirs back.
    const restart = () => {
      following?.abort();
      following = new AbortController();
      if (!document.hidden) follow({ kind, id }, names, following.signal);
    };
    restart();
    document.addEventListener("visibilitychange", restart);
    return () => {
      document.removeEventListener("visibilitychange", restart);
      following.abort();
    };
  }, [kind, id]);
}

async function follow(query, names, left) {
  while (!left.aborted) {
    const attempt = new AbortController();
    const signal = AbortSignal.any([left, attempt.signal]);
    const flooded = await listen(query, names, signal, () => attempt.abort()).catch(() => false);
    attempt.abort();
    if (left.aborted) return;
    if (!flooded) connection.set("reconnecting");
    await pause(RETRY_MS);
  }
}

/** Until the stream ends, or brings more than is worth reading: then it gives true. */
async function listen(query, names, signal, giveUp) {
  let watchdog = setTimeout(giveUp, SILENCE_MS);
  const response = await request("/events", query, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  connection.set("live");
  refresh(); // for what happened before the stream began
  let [tail, bytes, since] = ["", 0, performance.now()];
  for (let chunk; !(chunk = await reader.read()).done; ) {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    const text = tail + chunk.value;
    tail = text.slice(Math.max(0, text.lastIndexOf("\n"))).slice(0, 100);
    if ([...text.matchAll(/\nevent: (\w+)(?=\n)/g)].some(([, name]) => names.test(name))) refresh();
    if (performance.now() - since > 1000) [bytes, since] = [0, performance.now()];
    if ((bytes += chunk.value.length) > FLOOD_BYTES_PER_SECOND) return true;
  }
  return false;
}

/**
 * Gives {data, error}: what `load` last gave, and why the last try failed. It loads again when
 * `inputs` change, after a failure, and on each refresh, or else `every` so many milliseconds.
 * With `keep`, the data of the last inputs stays until the next arrives.
 */
export function useQuery(load, inputs = [], { every, keep } = {}) {
  const asked = JSON.stringify(inputs);
  const [state, setState] = useState({});
  useEffect(() => {
    let [active, stale, wake] = [true, false, null];
    const unfollow = changes.follow(() => {
      stale = !every;
      if (stale) wake?.();
    });
    (async () => {
      while (active) {
        const began = performance.now();
        stale = false;
        let next = every;
        try {
          const data = await load();
          if (active) setState({ asked, data });
        } catch (error) {
          const kept = (last) => (last.asked === asked ? last.data : undefined);
          if (active) setState((last) => ({ asked, data: kept(last), error }));
          if (!/^(NOT_FOUND|INVALID_REQUEST|FORBIDDEN)$/.test(error.code)) next ??= RETRY_MS;
        }
        // A slow read rests as long as it took, so that watching never adds much load.
        await pause(Math.min(RETRY_MS, Math.max(REST_MS, performance.now() - began)));
        if (!stale) await (next ? pause(next) : new Promise((resolve) => (wake = resolve)));
        while (active && document.hidden) await pause(RETRY_MS);
      }
    })();
    return () => {
      active = false;
      unfollow();
    };
  }, [asked]);
  return state.asked === asked ? state : { data: keep ? state.data : undefined };
}
