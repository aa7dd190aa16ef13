"use strict";
// Everything from the data goes in through textContent, so that it stays text.
const arms = JSON.parse(document.getElementById("episodes").textContent);
const part = (id) => document.getElementById(id);
let step = 0;

function element(tag, className, content) {
  const made = document.createElement(tag);
  made.className = className;
  if (Array.isArray(content)) made.append(...content);
  else made.textContent = content;
  return made;
}

// A mark counts characters as Python does, so an emoji is one.
function markedUpTo(text, at) {
  const characters = Array.from(text);
  return [element("mark", "", characters.slice(0, at).join("")), characters.slice(at).join("")];
}

function showStep(wanted) {
  const episode = arms[part("arm").selectedIndex].episodes[part("episode").selectedIndex];
  const count = episode.steps.length;
  step = wanted;
  const state = episode.steps[step] ?? { drawing: [], probes: [] };
  const inTrace = "progress" in state ? `, after ${state.progress}% of the reasoning` : "";
  part("position").textContent = count
    ? `State ${step + 1} of ${count}${inTrace}${state.action ? `, before: ${state.action}` : ""}`
    : "The episode has no state to probe.";
  part("previous").disabled = step === 0;
  part("next").disabled = step >= count - 1;
  part("texts").replaceChildren(
    ...episode.texts.flatMap(([title, text], i) => [
      element("h4", "", title),
      element("pre", "", i === state.mark?.[0] ? markedUpTo(text, state.mark[1]) : text),
    ]),
  );
  part("answered").hidden = !episode.verdict;
  part("own").textContent = episode.answer;
  part("verdict").textContent = episode.verdict;
  part("world").replaceChildren(
    ...state.drawing.map((row) => element("div", "row", row.map((cell) => element("div", "cell", cell)))),
  );
  part("probes").replaceChildren(
    ...state.probes.map(([name, truth, predicted, right]) =>
      element("tr", right ? "" : "wrong", [name, truth, predicted, right ? "✓" : "✗"].map((text) => element("td", "", text))),
    ),
  );
}

function showArm() {
  const { episodes } = arms[part("arm").selectedIndex];
  const kept = Math.max(0, Math.min(part("episode").selectedIndex, episodes.length - 1));
  part("episode").replaceChildren(...episodes.map((e) => new Option(e.verdict ? `${e.name} (${e.verdict})` : e.name)));
  part("episode").selectedIndex = kept;
  showStep(0);
}

part("arm").append(...arms.map((arm) => new Option(arm.title)));
part("arm").onchange = showArm;
part("episode").onchange = () => showStep(0);
part("previous").onclick = () => showStep(step - 1);
part("next").onclick = () => showStep(step + 1);
showArm();
