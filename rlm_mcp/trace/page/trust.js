// How far to trust the answer, for a reader who knows nothing of how it was made.

const checkedCitations = ({ citations }) => citations.filter((citation) => !citation.outdated).length;
const isUnknown = ({ untracked, fraction }) => untracked && !fraction;
const was = (number) => (number === 1 ? "was" : "were");

/** A sentence for each reason that a receipt gives to doubt its answer. Older receipts have fewer fields. */
function cautionsOf({ forced, doubts = [], citations }) {
  const outdated = citations.length - checkedCitations({ citations });
  return [
    forced && `The answer may be a guess: ${forced}.`,
    outdated && `The file has changed or gone since it was read, for ${count(outdated, "quote")}.`,
    ...doubts.map(withoutAdvice),
  ].filter(Boolean);
}

/** A receipt's clock starts anew when a session is opened again, though its cost does not. */
function timeTaken(receipt) {
  const { entries } = trace.root;
  const earlier = entries.slice(
    0,
    entries.findIndex((entry) => entry.result?.receipt === receipt),
  );
  // An older receipt is about its whole session, and not about the task since the last answer.
  const steps = earlier.slice(receipt.session_usage ? earlier.findLastIndex((entry) => entry.result) + 1 : 0);
  const worked = steps.reduce((sum, step) => sum + (step.seconds ?? 0), 0);
  return duration(Math.max(receipt.seconds, worked));
}

const failedCards = () => resultCards.filter((card) => !card.earlier && card.failures.rows.length);

/** To the failed records, or else to the list of the cards that have some. */
function failedLink() {
  const [only, ...others] = failedCards();
  if (only && !others.length) return failuresLink(only, "failed");
  return el("button.link.bad", { onclick: () => goTo(document.querySelector(".verdict.is-bad")) }, "failed");
}

/** The receipt in one line, under the answer. */
function glance({ result: { receipt } }) {
  const { failures, usage } = receipt;
  const cautions = cautionsOf(receipt).length;
  const stat = (value, label, tone = "") => el(`.stat${tone}`, el("dd", value), el("dt", label));
  const checked = checkedCitations(receipt);
  return el(
    "dl.receipt",
    { ariaLabel: "Receipt" },
    receipt.sources && stat(isUnknown(receipt) ? "unknown" : percent(receipt.fraction), "read by a model"),
    stat(figure(checked), checked === 1 ? "quote checked" : "quotes checked"),
    failures ? stat(figure(failures), failedLink(), ".bad") : stat("0", "failed"),
    cautions && stat(figure(cautions), linkTo("trust", "to keep in mind"), ".unsure"),
    stat(dollars(usage.usd), "cost"),
    stat(timeTaken(receipt), "time"),
  );
}

function whatWasRead(receipt) {
  const { sources, fraction, untracked, fields, coverage } = receipt;
  const input = sources === 1 && coverage.length ? coverage[0].source : `the ${count(sources, "source")}`;
  const remarks = [
    fields?.length && `Of some records, the model saw only these fields: ${fields.join(", ")}.`,
    untracked && `It read ${count(untracked, "character")} that have no known place in a source.`,
  ];
  if (!sources) return ["unsure", "No file was loaded.", remarks];
  if (isUnknown(receipt)) return ["unsure", `It is not known how much of ${input} a model read.`, remarks];
  if (fraction === 1) return ["good", `A model read all of ${input}.`, remarks];
  const byCode = "Code may have searched or counted it, but no model judged it.";
  if (!fraction) return ["unsure", `No model read ${input}.`, [byCode]];
  const rest = `The rest was not read by a model, though code may have searched or counted it.`;
  return ["unsure", `A model read ${percent(fraction)} of ${input}.`, [rest, ...remarks]];
}

function whatWasChecked(receipt) {
  const checked = receipt ? checkedCitations(receipt) : 0;
  const current = resultCards.filter((card) => !card.earlier && !isOfEarlierAnswer(card));
  const assured = (card) => el("span.assured", el("q", gistOf(titleOf(card))), " ", card.assurances.join(" "));
  const unchecked = current.filter((card) => !card.assurances.length && card.parts.some(({ bars }) => bars?.length));
  const remarks = [
    checked && "That shows that the words are there, and not that the answer is right.",
    receipt?.places && `${count(receipt.places, "place")} that the answer names ${was(receipt.places)} found.`,
    receipt?.rejected &&
      `${count(receipt.rejected, "quote")} that a model gave ${was(receipt.rejected)} not in the source, and left out.`,
    ...current.filter((card) => card.assurances.length).map(assured),
    ...(receipt?.remarks ?? []).map((remark) => el("span.assured", withoutAdvice(remark))),
    unchecked.length &&
      `For ${count(unchecked.length, "question")}, the labels are a model's judgement, which no audit has checked.`,
  ];
  if (!checked) return ["unsure", "The answer gives no quote that could be checked.", remarks];
  return ["good", `${count(checked, "quote")} behind the answer ${was(checked)} found in the source.`, remarks];
}

function whatFailed(receipt) {
  const open = receipt?.failures ?? trace.failures;
  const { errors } = trace.root.tally;
  if (!open) {
    const mended = errors && `${count(errors, "request")} to a model ended in an error, and left no gap.`;
    return ["good", "Nothing was left without an answer.", [mended]];
  }
  const cards = failedCards();
  const link = (card) =>
    el(
      "span.assured",
      failuresLink(card, `See ${figure(card.failures.rows.length)}, and why`),
      " ",
      el("q", gistOf(titleOf(card))),
    );
  const unlisted = cards.reduce((left, card) => left - card.failures.rows.length, open);
  const elsewhere =
    unlisted > 0 &&
    `The trace does not hold the records of ${figure(unlisted)}. The steps and the failed calls below say why.`;
  const headline = `${count(open, "item")} got no answer, so counts may be too low.`;
  return ["bad", headline, [...cards.map(link), elsewhere]];
}

function whatItCost(receipt) {
  const { calls, cached, tokens, usd } = receipt?.usage ?? trace.root.tally;
  const session = receipt?.session_usage;
  const sessionCost = session?.usd ? `, for ${dollars(session.usd)}` : "";
  const time = receipt ? `, and took ${timeTaken(receipt)}` : "";
  const remarks = [
    calls &&
      `Models were asked ${count(calls, "time")}, and read and wrote ${count(tokens, "token")} (pieces of words).`,
    cached && `${count(cached, "reply", "replies")} from earlier work ${was(cached)} used again, for free.`,
    session?.calls > calls && `The whole session made ${count(session.calls, "call")}${sessionCost}.`,
  ];
  if (usd === null) return ["plain", `It used a model whose price is not known${time}.`, remarks];
  return ["plain", `It cost ${dollars(usd)}${time}.`, remarks];
}

function whatToKeepInMind(receipt, warnings) {
  const earlier =
    receipt?.earlier_doubts &&
    `Earlier tasks in this session left ${count(receipt.earlier_doubts, "doubt")}, which may bear on their results.`;
  const [first, ...rest] = [...(receipt ? cautionsOf(receipt) : []), earlier, ...warnings].filter(Boolean);
  return first && ["unsure", null, [first, ...rest].map((text) => el("span.assured", text))];
}

function trustRow([name, [tone, headline, remarks]]) {
  const spaced = remarks.filter(Boolean).map((remark) => [remark, " "]);
  return el(`.verdict.is-${tone}`, el("dt", name), el("dd", headline && el("b", headline), el("p", spaced)));
}

function trustChapter(receipt, warnings) {
  const rows = Object.entries({
    "What was read": receipt && whatWasRead(receipt),
    "What was checked": whatWasChecked(receipt),
    "What failed": whatFailed(receipt),
    "Keep in mind": whatToKeepInMind(receipt, warnings),
    "What it cost": whatItCost(receipt),
  });
  return chapter(
    "trust",
    "How far to trust it",
    el(
      "p.lead",
      "An AI model worked on this by writing small programs. They searched the input, and had pieces of it read " +
        "by a model. What follows was measured as they ran: it is not the model's own account.",
    ),
    el("dl.panel.verdicts", rows.filter(([, row]) => row).map(trustRow)),
    receipt && evidence(receipt),
  );
}
