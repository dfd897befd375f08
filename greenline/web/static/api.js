// Talks to the service. The token is kept by this origin alone, and sent in a header.

const SILENCE_MS = 35_000; // the service sends something every ten seconds
const LONGEST_RETRY_MS = 5_000;

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given.trim());
  history.replaceState(null, "", `/${location.hash}`);
}

export class Refused extends Error {
  constructor(status, faults) {
    super(faults.join("\n"));
    this.status = status;
  }
}

async function request(path, { headers, ...options } = {}) {
  const authorization = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(`/api${path}`, { ...options, headers: { ...authorization, ...headers } }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  const { faults } = await response.json().catch(() => ({}));
  throw new Refused(response.status, faults ?? [`The service answered ${response.status}.`]);
}

export const path = (...parts) => parts.map((part) => `/${encodeURIComponent(part)}`).join("");
export const get = async (route) => (await request(route)).json();

export async function post(route, body) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await request(route, options)).json();
}

/**
 * Follows the server-sent events, and resumes from the last one after a drop. Returns a function that stops it.
 * EventSource cannot send the token, so the stream is read with fetch.
 */
export function follow(batch, { onEvent, onDrop, onRefused }) {
  const stopped = new AbortController();
  let [lastId, retry] = ["0", 0];

  async function listen() {
    const silence = new AbortController();
    const wait = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let [timer, pending] = [wait(), ""];
    try {
      const signal = AbortSignal.any([stopped.signal, silence.signal]);
      const query = new URLSearchParams(batch ? { batch } : {});
      const response = await request(`/events?${query}`, { signal, headers: { "Last-Event-ID": lastId } });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let read; !(read = await reader.read()).done;) {
        clearTimeout(timer);
        [timer, retry] = [wait(), 0];
        const messages = (pending + read.value).split("\n\n");
        pending = messages.pop();
        for (const message of messages) {
          const field = (name) =>
            message
              .split("\n")
              .find((line) => line.startsWith(`${name}: `))
              ?.slice(name.length + 2);
          if (!stopped.signal.aborted) onEvent(field("event"), JSON.parse(field("data")));
          lastId = field("id") ?? lastId;
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  (async () => {
    while (!stopped.signal.aborted) {
      const error = await listen().catch((caught) => caught);
      if (stopped.signal.aborted) return;
      if (error instanceof Refused && error.status < 500) return onRefused(error);
      onDrop();
      retry = Math.min(retry * 2 || 500, LONGEST_RETRY_MS);
      await new Promise((resolve) => setTimeout(resolve, retry));
    }
  })();
  return () => stopped.abort();
}
