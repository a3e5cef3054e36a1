// Keeps the answer to a question fresh. When that fails it keeps the last answer, and says so.

import { failure, poll, slowAfter } from "./api.js";
import { h, redraw } from "./dom.js";
import { explain, problem } from "./failures.js";
import { isCutOff, onChange as onModelChange } from "./model.js";
import { clock } from "./parts.js";

// loader runs load(question, signal, lastAnswer) when asked, and again after rest(lastAnswer) milliseconds. Nothing is loaded for a
// null question. what names the data in the notice. onChange runs when there is news, which is then in the loader:
//
//   answer   the last one, or undefined
//   current  whether that answers the present question
//   error    why the last attempt failed, or is late
export function loader({ what, signal, load, onChange, rest = () => 1000 }) {
  const state = { answer: undefined, current: false, error: null, notice: h("div"), ask, refresh };
  const showNotice = redraw(state.notice, (text) => text && problem(text));
  let question = null;
  let loading = null;
  let answeredAt = 0;
  let dueAt = 0;

  function noticeText() {
    const { error, current } = state;
    if (!error) return "";
    // While the whole server is out of reach, the banner says why.
    if (isCutOff()) return current ? "" : `${what} could not be loaded.`;
    const kept = current ? ` This is from ${clock(answeredAt)}.` : "";
    return `${what} could not be loaded. ${explain(error)}${kept}${error.status === 400 ? "" : " Trying again."}`;
  }

  function report(error) {
    state.error = error;
    showNotice(noticeText());
    onChange();
  }

  async function refresh() {
    loading?.abort();
    loading = null;
    if (question === null) return;
    const mine = (loading = new AbortController());
    const wanted = AbortSignal.any([signal, mine.signal]);
    const timer = setTimeout(() => wanted.aborted || state.error || report(failure({ code: "slow" })), slowAfter);
    const outcome = await load(question, wanted, state.current ? state.answer : undefined).then((answer) => ({ answer }), (error) => ({ error }));
    clearTimeout(timer);
    if (wanted.aborted) return;
    loading = null;
    if (!outcome.error) [state.answer, state.current, answeredAt] = [outcome.answer, true, Date.now()];
    dueAt = Date.now() + (outcome.error ? 1000 : rest(outcome.answer));
    report(outcome.error ?? null);
  }

  // ask changes the question. It does not call onChange.
  function ask(next) {
    if (JSON.stringify(next) === JSON.stringify(question)) return;
    question = next;
    [state.current, state.error] = [false, null];
    showNotice("");
    refresh();
  }

  onModelChange(signal, () => showNotice(noticeText()));
  poll(signal, 250, () => loading || Date.now() < dueAt || refresh());
  return state;
}
