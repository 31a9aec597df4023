// The explorer's arithmetic: from settings to arrays, sums and the matching Python call.
// A classic script, since browsers refuse to load modules from file:// pages.
"use strict";

const explorerModel = (() => {
  const SLIDERS = {
    axes: { min: 1, max: 2, initial: 2 },
    size: { min: 1, max: 9, initial: 5 },
    kernel: { min: 1, max: 5, initial: 3 },
    stride: { min: 1, max: 4, initial: 1 },
    padding: { min: 0, max: 4, initial: 0 },
    dilation: { min: 1, max: 3, initial: 1 },
  };

  // A link is a cell, a tap and a position that meet in one product. Each view names its two
  // factors and then its result, with the part of a link that indexes each.
  const VIEWS = {
    forward: { x: "cell", w: "tap", y: "position" },
    input_gradient: { dy: "position", w: "tap", dx: "cell" },
    weight_gradient: { x: "cell", dy: "position", dw: "tap" },
    transposed: { x: "position", w: "tap", y: "cell" },
    im2col: { x: "cell", w: "tap", y: "position" },
  };

  // Entry i of an operand is `i * step % period - shift`: small, and one line of NumPy.
  const PATTERNS = {
    x: { step: 1, period: 10, shift: 0 },
    w: { step: 2, period: 7, shift: 3 },
    dy: { step: 4, period: 11, shift: 4 },
  };

  /** Return settings that are in range, whatever the URLSearchParams hold. */
  function readSettings(parameters) {
    const view = parameters.get("view");
    const settings = { view: Object.hasOwn(VIEWS, view) ? view : "forward" };
    for (const [name, { min, max, initial }] of Object.entries(SLIDERS)) {
      const number = Number.parseInt(parameters.get(name), 10);
      settings[name] = Number.isNaN(number) ? initial : Math.min(Math.max(number, min), max);
    }
    return settings;
  }

  /** Return the length of an axis of each part with its arithmetic, or why there is none. */
  function measure({ view, size, kernel, stride, padding, dilation }) {
    const span = dilation * (kernel - 1) + 1;
    const spans = `The kernel spans ${dilation}×(${kernel} − 1) + 1 = ${span}.`;
    if (view === "transposed") {
      const uncropped = (size - 1) * stride + span;
      const cell = uncropped - 2 * padding;
      if (cell < 1) {
        const cause = `Padding crops ${padding} from each end of an output of ${uncropped}`;
        return { problem: `${cause}, which leaves nothing. Lower the padding or raise the size.` };
      }
      const sum = `(${size} − 1)×${stride} + ${span} − 2×${padding} = ${cell}`;
      return { cell, tap: kernel, position: size, arithmetic: `${spans} Output size: ${sum}.` };
    }
    const padded = size + 2 * padding;
    if (span > padded) {
      const cause = `${spans} The padded input has only ${padded}, so no window fits.`;
      return { problem: `${cause} Raise the size or padding, or lower the kernel or dilation.` };
    }
    const position = Math.floor((padded - span) / stride) + 1;
    const sum = `⌊(${size} + 2×${padding} − ${span}) / ${stride}⌋ + 1 = ${position}`;
    return { cell: size, tap: kernel, position, arithmetic: `${spans} Output size: ${sum}.` };
  }

  /** Return every index with entries from `start` up to `stop`, in row-major order. */
  function indices(axes, start, stop) {
    const range = Array.from({ length: stop - start }, (_, offset) => start + offset);
    if (axes === 1) return range.map((at) => [at]);
    return range.flatMap((row) => range.map((column) => [row, column]));
  }

  function makeArray(name, axes, length, padding) {
    const cells = new Map();
    for (const index of indices(axes, -padding, length + padding)) {
      const isPadding = index.some((at) => at < 0 || at >= length);
      cells.set(String(index), { name, index, isPadding, value: 0, terms: [], feeds: [] });
    }
    const shape = Array(axes).fill(length);
    const heading = `${name} (${shape.join("×")})`;
    return { name, heading, shape, width: length + 2 * padding, cells };
  }

  function fill(array) {
    const { step, period, shift } = PATTERNS[array.name];
    const inside = [...array.cells.values()].filter((cell) => !cell.isPadding);
    inside.forEach((cell, number) => (cell.value = ((number * step) % period) - shift));
  }

  /** Return the matrix with a row per tap and a column per position, and link it to x and y. */
  function makeColumns(w, y) {
    const outputs = [...y.cells.values()];
    const cells = new Map();
    for (let row = 0; row < w.cells.size; row++) {
      outputs.forEach((output, column) => {
        const term = output.terms[row];
        const [source] = term;
        const index = [row, column];
        const copy = { ...source, name: "columns", index, source, feeds: [output] };
        source.feeds.push(copy);
        term.push(copy);
        cells.set(String(index), copy);
      });
    }
    const heading = `columns (${w.cells.size}×${outputs.length})`;
    return { name: "columns", heading, width: outputs.length, cells };
  }

  /** Return the arrays to show, with the result last, or `problem` if there are none. */
  function build(settings) {
    const lengths = measure(settings);
    if (lengths.problem) return lengths;
    const { view, axes, stride, padding, dilation } = settings;
    const parts = Object.entries(VIEWS[view]);
    const arrays = parts.map(([name, part]) =>
      makeArray(name, axes, lengths[part], part === "cell" ? padding : 0),
    );
    arrays.slice(0, 2).forEach(fill);

    for (const position of indices(axes, 0, lengths.position)) {
      for (const tap of indices(axes, 0, lengths.tap)) {
        const cell = position.map((at, axis) => at * stride + tap[axis] * dilation - padding);
        const link = { cell, tap, position };
        const [left, right, target] = parts.map(([, part], number) =>
          arrays[number].cells.get(String(link[part])),
        );
        if (target.isPadding) continue;
        target.terms.push([left, right]);
        target.value += left.value * right.value;
        left.feeds.push(target);
        right.feeds.push(target);
      }
    }

    const call = pythonCall(settings, lengths);
    if (view === "im2col") {
      const [, w, y] = arrays;
      arrays.splice(2, 0, makeColumns(w, y));
      Object.assign(w, { width: w.cells.size, heading: "w, as a row" });
      Object.assign(y, { width: y.cells.size, heading: "y = w @ columns" });
    }
    return { arrays, call, arithmetic: lengths.arithmetic };
  }

  function pythonCall({ view, axes, size, kernel, stride, padding, dilation }, lengths) {
    const define = (name, length) => {
      const { step, period, shift } = PATTERNS[name];
      const shape = [1, 1, ...Array(axes).fill(length)].join(", ");
      const formula = `${step > 1 ? ` * ${step}` : ""} % ${period}${shift ? ` - ${shift}` : ""}`;
      return `${name} = np.arange(${length ** axes}).reshape(${shape})${formula}`;
    };
    const steps = `stride=${stride}, dilation=${dilation}`;
    const options = `stride=${stride}, padding=${padding}, dilation=${dilation}`;
    const result = Object.keys(VIEWS[view]).at(-1);
    const gradient = [
      define("dy", lengths.position),
      `${result} = be.convolve_gradient(x, w, dy, ${options}).${result}`,
    ];
    const forward = `y = be.convolve(x, w, ${options})`;
    const body = {
      forward: [forward],
      input_gradient: gradient,
      weight_gradient: gradient,
      transposed: [`y = be.convolve_transpose(x, w, ${options})`],
      im2col: [
        forward,
        `padded = np.pad(x, [(0, 0)] * 2 + [(${padding}, ${padding})] * ${axes})`,
        `columns = im2col(padded, ${kernel}, ${steps})`,
        "assert (w.ravel() @ columns == y.ravel()).all()",
      ],
    };
    return [
      "import numpy as np",
      "import convref",
      ...(view === "im2col" ? ["from convref_backends.numpy_im2col import im2col"] : []),
      "",
      'be = convref.get_backend("numpy")',
      define("x", size),
      define("w", kernel),
      ...body[view],
      `print(${result}[0, 0])`,
    ].join("\n");
  }

  return { SLIDERS, VIEWS, readSettings, build };
})();
