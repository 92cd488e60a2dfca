// The page, from top to bottom.

const { opened, root } = trace;
const latest = (kind) => root.entries.findLast((entry) => entry.kind === kind);
const question = latest("question");
// An answer to an earlier question must not stand under the latest one.
const sinceQuestion = root.entries.slice(root.entries.indexOf(question) + 1);
const answered = sinceQuestion.findLast((entry) => entry.result);

// The title already tells the first thing that happened, if that was the question.
const told = question && root.entries[0] === question ? 1 + !latest("input").text.includes("\n") : 0;

function masthead() {
  const name = opened.session ?? "with no name";
  document.title = `${name} · rlm-mcp trace`;
  const title = question?.text ?? `Session ${name}`;
  const subject = question ? latest("input").text.split("\n")[0] : opened.workspace;
  return el("header.masthead",
    el("p.brand", el("b", "rlm-mcp"), el("span", joined(question && name, when(root.started)))),
    el(title.length > 200 ? "h1.long" : "h1", title),
    el("p.quiet", subject));
}

function noAnswer() {
  const last = sinceQuestion.findLast((entry) => isStep(entry) || entry.kind === "refusal");
  const why = !last ? "No step has run." : last.text ?? `The last step's state: ${last.state}.`;
  return el(".card", el(".answer", el("h2", "No answer"), el("p.prose", `This run has not completed. ${why}`)));
}

function warnings() {
  const later = answered ? root.entries.slice(root.entries.indexOf(answered) + 1).filter(isStep).length : 0;
  return [
    later && `The session went on for ${count(later, "step")} after this answer.`,
    opened.sandbox === "unconfined" && "The code in this session ran unconfined.",
    trace.unreadable && `${count(trace.unreadable, "line")} of the trace could not be read.`,
  ].map((warning) => warning && el("p.caution", warning));
}

document.body.append(
  el("main",
    masthead(),
    answered ? answerCard(answered) : noAnswer(),
    warnings(),
    answered && evidence(answered.result.receipt),
    timelineSection(),
    root.entries.length > told && section("Steps", null, el(".panel", entryList(root.entries.slice(told)))),
    trace.spend.length && spendSection(),
    el("footer.quiet.small", joined(opened.workspace, opened.version && `rlm-mcp ${opened.version}`))));
