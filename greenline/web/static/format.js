// Figures and states in words, as the terminal writes them.

import { h } from "./dom.js";

const SIGNS = {
  waiting: "◆",
  blocked: "✕",
  active: "●",
  paused: "‖",
  passing: "✓",
  queued: "○",
  held: "◌",
  cancelled: "–",
  dropped: "–",
  unverified: "?",
};

export const STATES = Object.keys(SIGNS);
export const stateOf = (card) => card.shown;
export const stateWord = (state) => (state === "waiting" ? "needs you" : state);
export const stateLabel = (card) => {
  const state = stateOf(card);
  if (state === "passing" && ["high", "normal"].includes(card.risk)) return `✓ ${card.risk} risk`;
  if (state === "passing") return card.review.length ? "✓ to review" : card.reason ? "✓ nothing broke" : "✓ passing";
  return `${SIGNS[state]} ${state === "active" && card.nodes.length ? card.nodes.join(", ") : stateWord(state)}`;
};
export const pill = (state, text = stateWord(state)) => h("span", { class: `pill ${state}` }, text);

export const shorten = (text, length) => (text.length > length ? `${text.slice(0, Math.max(0, length - 1))}…` : text);
export const baseName = (path) => path.split("/").pop() || path;
export const percent = (share) => (share == null ? "–" : `${Math.round(share * 100)}%`);
export const dollars = (amount) => (amount == null ? "–" : `$${amount.toFixed(amount && amount < 0.1 ? 4 : 2)}`);
export const clock = (time) => new Date(time * 1000).toLocaleTimeString([], { hourCycle: "h23" });
export const date = (time) => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const tokens = ({ input_tokens: input, output_tokens: output }) =>
  input == null || output == null ? null : input + output;
export const cacheShare = ({ cached_tokens: cached, input_tokens: input }) =>
  cached == null || !input ? null : cached / input;

export function count(number) {
  if (number == null) return "–";
  if (number >= 1e6) return `${(number / 1e6).toFixed(1)}M`;
  return number >= 1e3 ? `${(number / 1e3).toFixed(1)}k` : String(number);
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const [minutes, pad] = [Math.floor(whole / 60), (number) => String(number).padStart(2, "0")];
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h${pad(minutes % 60)}m`;
  return minutes ? `${minutes}m${pad(whole % 60)}s` : `${whole}s`;
}
