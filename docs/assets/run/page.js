// Brings to life what docs/hooks/runnable.py has marked. docs/hooks/runtime.py bundles it.

import { addExercise } from "./exercise.js";
import { addSnippet } from "./snippets.js";
import { markPassed } from "./work.js";

document.querySelectorAll("[data-snippet]").forEach(addSnippet);
document.querySelectorAll("[data-exercise]").forEach(addExercise);

// Unlike `load`, this also comes when Back restores the page.
addEventListener("pageshow", markPassed);
