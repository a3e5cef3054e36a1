// Says what went wrong in plain words, and what to do next.

import { h } from "./dom.js";

const explanations = new Map([
  ["offline", "The server does not answer. Check that djinn serve is running, and that this device can reach it."],
  ["slow", "The answer is late, so a server may be down. If this lasts, run djinn status."],
  ["no-registrar", "The server has no registrar in reach. Run djinn doctor on its machine."],
  ["no-store", "The store is out of reach, or has no leader. Status shows which servers to bring back."],
  ["deadline", "No answer came in time, so a server may be down. If this lasts, run djinn status."],
  ["canceled", "The server is stopping. Start it again, or open the dashboard of another."],
]);

// After these failures, a request may have been carried out all the same.
const doubtful = ["offline", "deadline", "canceled", "outcome-unknown", "unknown-lease"];

// sentence makes one of what the server says, which is written to follow a colon.
export function sentence(text) {
  return text.replace(/^(?!djinn )\p{Ll}(?=\p{Ll}* )/u, (letter) => letter.toUpperCase()).replace(/[^.!?]$/u, "$&.");
}

export function explain({ code, message }) {
  if (code === "unreachable") return `It cannot be reached from the server. Check that it is running, and that no firewall is between them. ${sentence(message)}`;
  return explanations.get(code) ?? sentence(message);
}

export const problem = (...text) => h("p.problem", { role: "alert" }, text);

// actionProblem is for a request that changes something.
export function actionProblem(error) {
  return problem(explain(error), doubtful.includes(error.code) && " It may have run all the same, so check before you repeat it.");
}
