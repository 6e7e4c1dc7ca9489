// Builds elements. Text only ever becomes a text node, so no name can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties or just the class
 * @param {...Child} children
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  if (children.length) fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child != null));
}

/**
 * Gives the elements with an ID their scroll position and focus back after a change.
 * @param {Element} element
 * @param {() => void} change
 */
function keepingPlace(element, change) {
  const focused = document.activeElement;
  const caret =
    focused instanceof HTMLInputElement ? [focused.selectionStart, focused.selectionEnd] : [null];
  const scrolled = [...element.querySelectorAll(".scroll[id]")].map((old) => ({
    id: old.id,
    top: old.scrollTop,
    left: old.scrollLeft,
  }));
  change();
  for (const { id, ...place } of scrolled) document.getElementById(id)?.scrollTo(place);
  const successor = focused?.id ? document.getElementById(focused.id) : null;
  successor?.focus({ preventScroll: true });
  if (successor instanceof HTMLInputElement && caret[0] !== null)
    successor.setSelectionRange(caret[0], caret[1]);
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function refill(element, ...children) {
  keepingPlace(element, () => fill(element, ...children));
}

/**
 * @param {Element | null | undefined} inner
 * @param {Element | null} outer
 * @returns {Element[]} the one and its ancestors below the other
 */
const lineage = (inner, outer) =>
  inner && inner !== outer ? [inner, ...lineage(inner.parentElement, outer)] : [];

/**
 * The same, but a menu that has the focus is left where it is, since it may be open.
 * @param {Element} element
 * @param {Element} content
 */
export function refillAroundMenu(element, content) {
  const menu = element.querySelector("select:focus");
  const olds = lineage(menu, element);
  const news = lineage(menu && content.querySelector(`#${CSS.escape(menu.id)}`), null);
  if (!menu || olds.length !== news.length) return refill(element, content);
  keepingPlace(element, () =>
    olds.slice(0, -1).forEach((old, index) => {
      const siblings = [...news[index + 1].childNodes];
      const at = siblings.indexOf(news[index]);
      for (const other of [...olds[index + 1].childNodes]) if (other !== old) other.remove();
      old.before(...siblings.slice(0, at));
      old.after(...siblings.slice(at + 1));
    }),
  );
}

/** @param {string} id of an element in index.html */
export function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Record<string, string | number>} style
 */
export function styled(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, `${value}`);
  return element;
}

/**
 * @param {string} text
 * @param {() => unknown} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(text, onclick, properties = {}) {
  return el("button", { type: "button", id: `button-${text}`, onclick, ...properties }, text);
}

/**
 * @param {string} label
 * @param {[string, string][]} options values and their texts
 * @param {string} value
 * @param {(value: string) => unknown} choose
 */
export function menu(label, options, value, choose) {
  const select = el(
    "select",
    { id: `menu-${label}`, ariaLabel: label, onchange: () => choose(select.value) },
    ...options.map(([own, text]) => el("option", { value: own, selected: own === value }, text)),
  );
  return el("label", {}, label, select);
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} choose
 */
export function checkbox(label, checked, choose) {
  const input = el("input", { type: "checkbox", id: `check-${label}`, checked });
  input.onchange = () => choose(input.checked);
  return el("label", {}, input, label);
}

/**
 * Shows something faintly after an element, as no part of its text.
 * @template {HTMLElement} Suffixed
 * @param {Suffixed} element
 * @param {string} suffix
 */
export function suffixed(element, suffix) {
  if (suffix) element.dataset.suffix = suffix;
  return element;
}

/** @param {...Child} children */
export function empty(...children) {
  return el("p", "empty", ...children);
}
