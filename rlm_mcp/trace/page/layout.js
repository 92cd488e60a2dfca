// Where the timeline's bars go. No drawing happens here.

/** A pause this long, a person's or a host agent's, would otherwise leave the work a sliver of the axis. */
const LONG_PAUSE_SECONDS = 2;
const PAUSE_SHARE = 0.04;

/** Bars for the root's steps, for the children and for the calls. Times are Unix seconds. */
function timelineBars() {
  const children = [];
  const calls = trace.calls.map((call, index) => ({
    start: call.started,
    end: call.started + call.seconds,
    kind: kindOf(call),
    call,
    tip: () =>
      joined(
        callName(index),
        placeOf(call),
        call.model,
        call.failure?.kind,
        call.cached ? "cached" : duration(call.seconds),
      ),
    open: () => showCall(index),
  }));
  // Work with no end of its own reaches as far as what happened inside it.
  function bar(work, path, kind, label, inside) {
    const end =
      work.seconds === null
        ? inside.reduce((a, b) => Math.max(a, b.end), work.started)
        : work.started + work.seconds;
    return {
      start: work.started,
      end,
      kind: work.state === "error" ? "failed" : kind,
      label,
      tip: () =>
        joined(label, work.state, work.seconds !== null && duration(work.seconds), tallyInWords(work.tally)),
      open: () => reveal(path),
    };
  }
  function stepBar(step, path) {
    const below = step.children.map((run) => childBar(run, [...path, run]));
    return bar(
      step,
      path,
      "step",
      `${step.number} ${step.tool || TOOLLESS}`,
      below.concat(step.calls.map((index) => calls[index])),
    );
  }
  function childBar(run, path) {
    const inside = run.entries.filter(isStep).map((step) => stepBar(step, [...path, step]));
    children.push(bar(run, path, "child", `child ${run.id}`, inside));
    return children.at(-1);
  }
  // A step that never ran has only its root call to show.
  const ran = trace.root.entries.filter((entry) => isStep(entry) && (entry.tool || entry.children.length));
  const steps = ran.map((step) => stepBar(step, [step]));
  // The root's own model takes turns with the steps that it writes, so they share a lane.
  const writesRoot = ({ call }) => call.purpose === "root" && !call.run;
  return {
    steps: steps.concat(calls.filter(writesRoot)),
    children,
    calls: calls.filter((bar) => !writesRoot(bar)),
  };
}

const byStart = (a, b) => a.start - b.start || b.end - a.end;

/** Put each bar in the first lane that is free. Returns the number of lanes: the most at one time. */
function packLanes(bars) {
  const ends = [];
  for (const bar of bars.sort(byStart)) {
    // Times are rounded in the trace, so one bar can seem to start just before the last one ends.
    const free = ends.findIndex((end) => end <= bar.start + 0.001);
    bar.lane = free < 0 ? ends.length : free;
    ends[bar.lane] = bar.end;
  }
  return ends.length;
}

/** Give each bar `from` and `to` on an axis of working time, on which long pauses are cut short. */
function placeOnAxis(bars) {
  const stretches = [];
  for (const bar of bars.sort(byStart)) {
    if (!stretches.length || bar.start - stretches.at(-1).end > LONG_PAUSE_SECONDS) {
      stretches.push({ start: bar.start, end: bar.end, bars: [] });
    }
    const stretch = stretches.at(-1);
    stretch.end = Math.max(stretch.end, bar.end);
    stretch.bars.push(bar);
  }
  const working = stretches.reduce((sum, { start, end }) => sum + end - start, 0) || 0.001;
  const pause = working * Math.min(PAUSE_SHARE, 0.3 / stretches.length);
  let length = -pause;
  for (const stretch of stretches) {
    stretch.from = length + pause;
    length = stretch.to = stretch.from + stretch.end - stretch.start;
    for (const bar of stretch.bars) {
      bar.from = stretch.from + bar.start - stretch.start;
      bar.to = bar.from + bar.end - bar.start;
    }
  }
  return { stretches, length: length || working };
}

/** Spend so far at the end of each call: dollars where the price is known, else tokens. */
function spendCurve(bars) {
  const priced = trace.root.tally.usd > 0;
  let total = 0;
  const points = bars
    .filter(({ call }) => call?.requests)
    .sort((a, b) => a.to - b.to)
    .map(({ to, call }) => [to, (total += priced ? call.usd : tokensOf(call))]);
  return {
    points,
    total,
    name: priced ? "Cost" : "Tokens",
    inWords: priced ? dollars(total) : figure(total),
  };
}
