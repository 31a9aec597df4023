// The explorer's controls and grids. All text goes in as text, never as HTML.
"use strict";

(() => {
  const { SLIDERS, VIEWS, readSettings, build } = explorerModel;
  const [form, arithmetic, board, sum, call] = ["controls", "arithmetic", "arrays", "sum", "call"]
    .map((part) => document.querySelector(`.explorer-${part}`));

  const signed = (value) => String(value).replace("-", "−");
  const factor = ({ value }) => (value < 0 ? `(${signed(value)})` : signed(value));
  const label = (cell) => `${cell.name}[${cell.index.map(signed).join(", ")}]`;

  function element(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  }

  function addControls(settings) {
    const views = element("fieldset", { ariaLabel: "View" });
    for (const value of Object.keys(VIEWS)) {
      const checked = value === settings.view;
      const radio = element("input", { type: "radio", name: "view", value, checked });
      views.append(element("label", {}, radio, value.replace("_", " ")));
    }
    form.append(views);
    for (const [name, { min, max }] of Object.entries(SLIDERS)) {
      const slider = element("input", { type: "range", name, min, max, value: settings[name] });
      const reading = element("b", { ariaHidden: "true" }, settings[name]);
      slider.addEventListener("input", () => (reading.textContent = slider.value));
      form.append(element("label", {}, element("span", {}, name), slider, reading));
    }
  }

  /** Return the cells to light for a cell, and the sentence that explains them. */
  function explain(cell, isResult) {
    const name = label(cell);
    if (isResult) {
      if (cell.isPadding) return [[], `${name} is padding, and is thrown away.`];
      if (!cell.terms.length) return [[], `${name} = 0: no window reaches it.`];
      const products = cell.terms.map(([left, right]) => `${factor(left)}×${factor(right)}`);
      return [cell.terms.flat(), `${name} = ${products.join(" + ")} = ${signed(cell.value)}`];
    }
    if (cell.source) {
      return [[cell.source, ...cell.feeds], `${name} is a copy of ${label(cell.source)}.`];
    }
    const fed = cell.feeds.filter((other) => !other.source).map(label).join(", ");
    return [cell.feeds, `${name} = ${signed(cell.value)} feeds ${fed || "nothing"}.`];
  }

  function light(cell, isResult) {
    const [related, sentence] = explain(cell, isResult);
    for (const node of board.querySelectorAll(".lit")) node.classList.remove("lit", "chosen");
    for (const other of related) other.node.classList.add("lit");
    cell.node.classList.add("lit", "chosen");
    sum.textContent = sentence;
  }

  /** Return an array as a grid that is one tab stop, with arrow keys inside it. */
  function makeGrid(array, isResult) {
    const cells = [...array.cells.values()];
    const grid = element("div", { className: "explorer-grid", role: "group" });
    grid.ariaLabel = array.heading;
    grid.style.setProperty("--width", array.width);
    const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -array.width, ArrowDown: array.width };
    cells.forEach((cell, number) => {
      const text = isResult && cell.isPadding ? "" : signed(cell.value);
      const ariaLabel = `${label(cell)}: ${text || "padding"}`;
      cell.node = element("button", { ariaLabel, tabIndex: number ? -1 : 0 }, text);
      cell.node.dataset.index = cell.index;
      cell.node.classList.toggle("padding", cell.isPadding);
      cell.node.addEventListener("pointerenter", () => light(cell, isResult));
      cell.node.addEventListener("focus", () => {
        grid.querySelector('[tabindex="0"]').tabIndex = -1;
        cell.node.tabIndex = 0;
        light(cell, isResult);
      });
      cell.node.addEventListener("keydown", (event) => {
        if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return;
        event.preventDefault();
        cells[number + moves[event.key]]?.node.focus();
      });
      grid.append(cell.node);
    });
    return grid;
  }

  function show(settings) {
    const model = build(settings);
    arithmetic.textContent = model.problem ?? model.arithmetic;
    arithmetic.classList.toggle("problem", Boolean(model.problem));
    call.textContent = model.call ?? "";
    call.parentElement.hidden = sum.hidden = Boolean(model.problem);
    board.dataset.view = settings.view;
    board.replaceChildren();
    if (model.problem) return;

    const result = model.arrays.at(-1);
    for (const array of model.arrays) {
      const heading = element("b", {}, array.heading);
      const panel = element("div", {}, heading, makeGrid(array, array === result));
      panel.dataset.array = array.name;
      board.append(panel);
    }
    const busiest = [...result.cells.values()]
      .filter((cell) => !cell.isPadding)
      .reduce((best, cell) => (cell.terms.length > best.terms.length ? cell : best));
    light(busiest, true);
  }

  const initial = readSettings(new URLSearchParams(location.search));
  addControls(initial);
  show(initial);
  form.addEventListener("input", () => {
    const settings = readSettings(new URLSearchParams(new FormData(form)));
    show(settings);
    history.replaceState(null, "", `?${new URLSearchParams(settings)}`);
  });
})();
