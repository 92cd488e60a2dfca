// What the run found: its answer, its figures, and each operator's results.

const CARDS_OPEN = 6;
const SHORT_ANSWER = 240;

/** A tree from prose.py. Only its own tags become elements. */
function built(tree) {
  if (typeof tree === "string") return wrappable(tree);
  if (!Array.isArray(tree))
    return tree.columns ? dataTable(tree, { title: [trace.opened.session, "answer"], first: 25 }) : tree;
  const [selector, ...children] = tree;
  const [first, ...rest] = children.map(built);
  // The first may be the element's properties, which `el` looks for there alone.
  return el(selector, first, rest);
}

function answerCard(step, ...footer) {
  const { answer } = step.result;
  const text = startOf(answer);
  const body = el(".rich", built(step.answer));
  const isPlain = body.textContent === text.trim();
  body.classList.toggle("short", isPlain && text.length <= SHORT_ANSWER);
  return el(
    ".card",
    el(
      ".answer",
      el("h2", "Answer"),
      body,
      cutNotice(answer),
      !isPlain && fold(".written", "As it was written", () => el("pre", text)),
    ),
    footer,
  );
}

const cards = trace.cards.map(cardOf);
const isPicture = (card) => card.parts.some((part) => part.kind === "picture");
const previousAnswer = trace.root.entries.filter((entry) => entry.result).at(-2)?.number ?? 0;
const isBeforeIt = (card) => card.steps.at(-1) <= previousAnswer;
// An answer with no results of its own only puts the one before it in other words.
const hasOwnResults = cards.some((card) => card.steps.at(-1) > previousAnswer);
const isOfEarlierAnswer = (card) => hasOwnResults && isBeforeIt(card);
const pictureCards = cards.filter((card) => isPicture(card) && !card.earlier && !isOfEarlierAnswer(card));
const isAside = (card) => card.earlier || Boolean(card.run) || isOfEarlierAnswer(card);
const resultCards = cards.filter((card) => !pictureCards.includes(card)).sort((a, b) => isAside(a) - isAside(b));

/** It opens at its own size, which on a narrow screen scrolls. */
function picture({ text: png }, title) {
  const image = () => el("img", { src: `data:image/png;base64,${png}`, alt: title || "A figure" });
  const enlarge = () => showDialog(title || "Figure", el(".scrolls.enlarged", { tabIndex: 0 }, image()));
  return el("button.picture", { onclick: enlarge, title: "Enlarge" }, image());
}

function figures() {
  const shown = (card) =>
    el(
      "figure",
      card.parts.map((part) => partOf(part, card)),
      el("figcaption", joined(card.question, originOf(card))),
    );
  return pictureCards.length && paged(pictureCards, shown, 8, el(".figures"));
}

function originOf({ steps, run }) {
  if (!steps.length) return `child ${run}`;
  return steps.length > 1 ? `steps ${steps[0]} to ${steps.at(-1)}` : `step ${steps[0]}`;
}

let resultList;

function results() {
  resultList = paged(resultCards, resultCard, 20, el(".results"));
  return resultList;
}

function revealFailures(card) {
  goTo(resultList.rowOf(card).unfold().querySelector(".failures"));
}

function failuresLink(card, words) {
  function onclick(click) {
    click.preventDefault(); // In a card's heading, the click would also close the card.
    revealFailures(card);
  }
  return el("button.link.bad", { onclick }, words);
}

const titleOf = (card) =>
  card.question || (card.helper === "llm_table" ? "A table of documents" : "Prompts that the code wrote");

function sizeInWords({ rows, total, noun, isSample }) {
  if (!noun) return null;
  return isSample ? `a sample of ${figure(rows.length)} from ${count(total, noun)}` : count(total, noun);
}

const fixesInWords = (number) =>
  `${count(number, "answer")} ${was(number)} set by a fix, and not by the model. The session's code passed ` +
  "the fixes in, so the report cannot say who made them.";

function resultCard(card) {
  const failed = card.failures.rows.length;
  const facts = joined(...card.parts.map(sizeInWords), card.helper, originOf(card));
  const summary = el(
    ".heading",
    el(titleOf(card).length > 160 ? "h3.long" : "h3", titleOf(card)),
    el(
      "p.quiet.small",
      card.earlier && el("span.chip", "asked again later"),
      isOfEarlierAnswer(card) && el("span.chip", "from an earlier answer"),
      facts,
      failed && [" · ", failuresLink(card, `${figure(failed)} failed`)],
    ),
  );
  const node = fold(".card.result", summary, () => [
    card.assurances.map((sentence) => el("p.assurance", sentence)),
    card.fixed.length && el("p.assurance", fixesInWords(card.fixed.length)),
    card.parts.map((part) => partOf(part, card)),
    failed && failuresOf(card),
    card.calls > 1 &&
      el(
        "p.quiet.small.notice",
        `This joins ${figure(card.calls)} sets of results for one question. A record that is in several ` +
          "stands once, with its latest answer.",
      ),
  ]);
  if (!isAside(card) && resultCards.indexOf(card) < CARDS_OPEN) node.unfold();
  return node;
}

function partOf(part, card) {
  const title = card.question || card.helper;
  if (part.kind === "picture") return picture(part, card.question);
  if (part.kind === "prose") return el(".rich.part", built(part.tree));
  if (part.kind === "grid") return gridPart(part, title);
  if (part.kind === "table") {
    return el(".part", part.title && el("h4", part.title), tableOrNone(part, [title, part.title], 15));
  }
  const hasBars = part.bars.length;
  return [hasBars && barsOf(part, title), el(".part.records", tableOrNone(part, title, hasBars ? 5 : 10))];
}

function failuresOf({ failures, question }) {
  const summary = el("b.bad", `${figure(failures.rows.length)} got no answer`);
  const node = fold(".failures", summary, () => dataTable(failures, { title: question, noun: "failure", first: 5 }));
  node.unfold();
  return node;
}
