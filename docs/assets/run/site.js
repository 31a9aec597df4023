// What every part needs: where the site is, and a short way to make elements.

/** The site's root, which may be any folder of any host. */
export const site = new URL("..", document.currentScript.src);

/** Make an element. A string among the children becomes text, and never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
