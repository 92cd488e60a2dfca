// The page, from top to bottom.

const { opened, root } = trace;
const latest = (kind) => root.entries.findLast((entry) => entry.kind === kind);
const question = latest("question");
// An answer to an earlier question must not stand under the latest one.
const sinceQuestion = root.entries.slice(root.entries.indexOf(question) + 1);
const answered = sinceQuestion.findLast((entry) => entry.result);

// An only question is the title, and need not be among the steps as well.
const onlyQuestion = root.entries.find((entry) => entry.kind === "question") === question;
const entries = root.entries.filter((entry) => !(onlyQuestion && entry === question));

function masthead() {
  const name = opened.session ?? "with no name";
  document.title = `${name} · rlm-mcp trace`;
  const title = question?.text ?? `Session ${name}`;
  const subject = question ? latest("input").text.split("\n")[0] : opened.workspace;
  return el(
    "header.masthead",
    el("p.brand", el("b", "rlm-mcp"), el("span", joined(question && name, when(root.started)))),
    el(title.length > 200 ? "h1.long" : "h1", title),
    el("p.quiet", subject),
  );
}

function noAnswer() {
  const ending = sinceQuestion.find((entry) => entry.kind === "no_answer");
  const why =
    ending?.text ?? (sinceQuestion.some(isStep) ? "No step has called rlm_complete." : "No step has run.");
  return el(".card", el(".answer", el("h2", "No answer"), el("p.prose", why)));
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
  el(
    "main",
    masthead(),
    answered ? answerCard(answered) : noAnswer(),
    warnings(),
    answered && evidence(answered.result.receipt),
    timelineSection(),
    entries.length && section("Steps", null, el(".panel", entryList(entries))),
    trace.spend.length && spendSection(),
    el("footer.quiet.small", joined(opened.workspace, opened.version && `rlm-mcp ${opened.version}`)),
  ),
);
