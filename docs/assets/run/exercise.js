// An exercise: its starter in an editor, graded by convref's own checker.

import { edit } from "./editor.js";
import { text } from "./output.js";
import { ask } from "./python.js";
import { element, site } from "./site.js";
import { button, toolbar } from "./toolbar.js";
import { load, save } from "./work.js";

const VERDICTS = { passed: "✓ Passed.", failed: "Not yet.", incomplete: "Not finished." };

export function addExercise(box) {
  const { page, starter, command } = JSON.parse(box.dataset.exercise);
  const output = element("div", { className: "run-output" });
  const editor = edit(box.querySelector("pre"), load(page).code ?? starter, {
    label: `Your ${command.file}`,
    numbered: true,
    onRun: () => start(),
    onChange: () =>
      save(page, { code: editor.code }) || say("This browser keeps no work. Download yours."),
  });

  async function check(say) {
    output.replaceChildren();
    const reply = await ask({ action: "check", code: editor.code, ...command }, say);
    const { printed, error, report, state = "failed", lessons = [] } = reply;
    output.append(...text(printed), ...text(error ?? report, state), ...lessons.map(link));
    save(page, { passed: state === "passed" });
    return VERDICTS[state];
  }

  function reset() {
    if (editor.code !== starter && !confirm("Discard your work, and start again?")) return;
    editor.code = starter;
    save(page, { code: undefined, passed: false });
    output.replaceChildren();
    say("");
  }

  function download() {
    const href = `data:text/x-python;charset=utf-8,${encodeURIComponent(editor.code)}`;
    element("a", { href, download: command.file }).click();
  }

  const others = [button("Reset", reset), button("Download", download)];
  const { bar, start, say } = toolbar("Check", check, ...others);
  box.append(bar, output);
  if (load(page).passed) say("✓ Passed at the last check.");
}

/** Link to a lesson, which the checker names as "docs/reference/mistakes.md#name". */
function link(lesson) {
  const name = lesson.split("#")[1];
  const href = new URL(`reference/mistakes.html#${name}`, site);
  const label = `Read about this mistake: ${name.replaceAll("_", " ")}`;
  return element("p", {}, element("a", { href }, label));
}
