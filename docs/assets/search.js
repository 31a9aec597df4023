// Search reads a leading "-" as "without this word", and "--" as an error, whatever its separator.
// So drop the dashes of an option such as --timeout as it is typed or pasted.
"use strict";

document.querySelector("input[name=query]")?.addEventListener("input", ({ target }) => {
  for (const { index } of [...target.value.matchAll(/--(?=\w)/g)].reverse()) {
    target.setRangeText("", index, index + 2); // unlike setting the value, this keeps the caret
  }
});
