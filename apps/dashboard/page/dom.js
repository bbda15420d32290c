// Elements are built from values and never parsed from text, so that no name or message can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** An element that is drawn again only when its `inputs` differ, and keeps the keyboard's place by `data-key`. */
export function region(attributes = {}) {
  const element = html("div", attributes);
  let drawn;
  element.update = (inputs, draw) => {
    const signature = JSON.stringify(inputs);
    if (signature === drawn) return;
    drawn = signature;
    const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
    const scrolls = [...element.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
    element.replaceChildren(...[draw()].flat(3).filter(Boolean));
    for (const [i, box] of element.querySelectorAll(".scroll").entries()) box.scrollTo(...(scrolls[i] ?? [0, 0]));
    if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  };
  return element;
}

export const card = (title, ...children) => html("section", { class: "card" }, html("h2", {}, title), children);
export const badge = (state) => html("span", { class: `badge ${state}` }, state);
export const note = (text) => html("p", { class: "muted" }, text);

export function bar(fraction, label) {
  return html("progress", { value: Number.isFinite(fraction) ? fraction : 0, max: 1, "aria-label": label });
}

/** A heading that ends in "#" marks a column of numbers. */
export function table(label, headings, rows) {
  const kind = (column) => (headings[column]?.endsWith("#") ? "number" : false);
  const head = headings.map((text, i) => html("th", { class: kind(i), scope: "col" }, text.replace(/#$/, "")));
  const body = rows.map((row) =>
    html(
      "tr",
      {},
      row.map((cell, i) => html("td", { class: kind(i) }, cell)),
    ),
  );
  const grid = html("table", { "aria-label": label }, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
  return html("div", { class: "scroll", tabindex: 0, "data-key": label }, grid);
}

/** A labelled list of choices, whose options can change under it. */
export function chooser(label, onchange) {
  const select = html("select", { onchange });
  const element = html("label", {}, label, select);
  let listed;
  let preferred;
  select.addEventListener("input", () => {
    preferred = select.value;
  });
  element.choose = (options) => {
    element.hidden = options.length < 2;
    if (listed !== options.join("\n")) {
      listed = options.join("\n");
      select.replaceChildren(...options.map((option) => html("option", { value: option }, option)));
      if (options.includes(preferred)) select.value = preferred;
    }
    return select.value;
  };
  return element;
}
