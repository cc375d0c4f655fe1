// Names come from the profiled code, so they reach the page only as text nodes and attribute values.

/** @import { Frames, Unit } from './data.js' */
import { ORIGINS } from './data.js';
import { groupedCounts, human } from './format.js';

/**
 * An element of page.html.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * A rounded cost that keeps its exact value.
 * @param {number} value
 * @param {Unit} unit
 */
export function amount(value, unit) {
  return element('data', { value: String(value) }, human(value, unit));
}

/**
 * One of phpbpf's own sentences, in which backticks mark a flag.
 * @param {string} text
 */
export function sentence(text) {
  return groupedCounts(text)
    .split('`')
    .map((part, index) => (index % 2 ? element('code', {}, part) : part));
}

/**
 * A `file:line`, and a button that copies it.
 * @param {string} location
 * @param {Node | string} shown
 */
export function withCopy(location, shown = location) {
  const button = element('button', { className: 'copy', title: `Copy ${location}` }, 'Copy');
  button.addEventListener('click', (event) => {
    event.stopPropagation();
    // The newer `navigator.clipboard` is missing from a page that is served without TLS.
    const put = (/** @type {ClipboardEvent} */ copying) => {
      copying.clipboardData?.setData('text/plain', location);
      copying.preventDefault();
      button.textContent = 'Copied';
    };
    document.addEventListener('copy', put, { once: true });
    document.execCommand('copy');
    document.removeEventListener('copy', put);
  });
  button.addEventListener('blur', () => (button.textContent = 'Copy'));
  return [shown, ' ', button];
}

/**
 * @param {string} color The name of one in the style sheet.
 * @param {(Node | string)[]} meaning
 */
export function legendEntry(color, ...meaning) {
  return element('li', {}, element('span', { className: `swatch ${color}` }), ...meaning);
}

/** @param {[name: string, value: string][]} facts */
export function factItems(facts) {
  return facts.map(([name, value]) => element('div', {}, element('dt', {}, name), element('dd', {}, value)));
}

/** @param {number} origin */
export function swatch(origin) {
  return element('span', { className: `swatch ${ORIGINS[origin].key}`, title: ORIGINS[origin].title });
}

/**
 * @param {Frames} frames
 * @param {number} frame
 */
export function frameLabel(frames, frame) {
  const name = frames.name[frame];
  return [swatch(frames.origin[frame]), element('span', { className: 'name', title: name }, name)];
}

/**
 * Gives an element a bar behind its text.
 * @template {HTMLElement} T
 * @param {T} target
 * @param {number} fraction
 */
export function withBar(target, fraction) {
  target.classList.add('bar');
  target.style.setProperty('--fill', `${100 * fraction}%`);
  return target;
}

/**
 * Clears a canvas and sizes it for the screen's density. The context draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext('2d');
  if (!context) throw new Error('this browser has no 2D canvas');
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = 'middle';
  return context;
}

/**
 * Runs the action for a key, if there is one, in place of what the browser would do.
 * @param {KeyboardEvent} event
 * @param {Record<string, () => void>} actions
 */
export function onKey(event, actions) {
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key]();
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}
