// Elements, and figures in words. A string only ever becomes a text node.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const trace = embedded("trace");

/** `el("p.quiet", {title}, child, ...)`. Children may be nested in lists; empty ones are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const section = (title, aside, ...body) =>
  el("section", { ariaLabel: title }, el("header", el("h2", title), aside), body);

/** A row that opens. Its body is built when it first does, which is what keeps a large trace quick. */
function fold(selector, summary, build) {
  const node = el(`details${selector}`, el("summary", summary));
  let body;
  node.unfold = () => {
    body ??= node.appendChild(el(".body", build()));
    node.open = true;
    return body;
  };
  node.ontoggle = () => node.open && node.unfold();
  return node;
}

/** The first `first` items as rows, and a button for the rest. */
function paged(items, row, first = 50) {
  const rows = el(".rows");
  const more = el("button.more", { onclick: () => show(200) });
  function show(number) {
    const shown = rows.children.length;
    rows.append(...items.slice(shown, shown + number).map(row));
    const left = items.length - rows.children.length;
    more.textContent = `Show ${left > 200 ? `200 of ${figure(left)}` : figure(left)} more`;
    more.hidden = !left;
  }
  show(first);
  const list = el(".list", rows, more);
  list.rowOf = (item) => {
    const index = items.indexOf(item);
    while (rows.children.length <= index) show(200);
    return rows.children[index];
  };
  return list;
}

const isExcerpt = (value) =>
  Object.keys(value ?? {})
    .sort()
    .join() === "characters,sha256,start";
const isText = (value) => typeof value === "string" || isExcerpt(value);
const startOf = (text) => (typeof text === "string" ? text : `${text.start}…`);

function textBlock(text, selector = "pre", decorate = (plain) => plain) {
  const reference =
    isExcerpt(text) &&
    el(
      "p.quiet.small",
      { title: `SHA-256 ${text.sha256}` },
      `The trace keeps only the start of these ${count(text.characters, "character")}.`,
    );
  return [el(selector, decorate(startOf(text))), reference];
}

const labelled = (label, ...body) => el(".labelled", el("h3", label), body);
const joined = (...parts) => parts.filter(Boolean).join(" · ");

const numbers = new Intl.NumberFormat("en");
const figure = (number) => numbers.format(number);
const count = (number, noun, many = `${noun}s`) => `${figure(number)} ${number === 1 ? noun : many}`;

function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(Math.round(seconds) / 60);
  if (minutes < 60) return `${minutes} min ${Math.round(seconds) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function dollars(usd) {
  if (usd === null) return "unknown";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`;
}

/** Rounded down, but never to nothing: all and nothing are both claims. */
function percent(fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  return `${Math.floor(fraction * 1000) / 10}%`;
}

const when = (at) => new Date(at * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
