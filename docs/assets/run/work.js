// A student's work, kept in this browser by chapter: `{ code, passed }`.

import { element, site } from "./site.js";

const key = (page) => `convref ${site.pathname}${page}`; // sites may share a host

// A browser that is set to keep no site data throws from localStorage.
export function load(page) {
  try {
    return JSON.parse(localStorage.getItem(key(page))) ?? {};
  } catch {
    return {};
  }
}

/** Return whether the browser kept it. */
export function save(page, changes) {
  try {
    localStorage.setItem(key(page), JSON.stringify({ ...load(page), ...changes }));
    return true;
  } catch {
    return false;
  }
}

/** In the course's table of chapters, mark those whose exercise has passed. */
export function markPassed() {
  for (const mark of document.querySelectorAll(".run-passed")) mark.remove();
  for (const link of document.querySelectorAll("article td:first-child > a")) {
    if (load(link.pathname.slice(site.pathname.length)).passed) {
      link.after(element("span", { className: "run-passed" }, "✓ passed"));
    }
  }
}
