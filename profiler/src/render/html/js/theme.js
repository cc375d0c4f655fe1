import { ORIGINS } from './data.js';
import { element } from './dom.js';

/** Light or dark, and the style sheet's colours in a form that a canvas takes. */
export class Theme {
  #system = matchMedia('(prefers-color-scheme: dark)');
  #onChange;
  colors = readColors();

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#system.addEventListener('change', () => this.#changed());
  }

  toggle() {
    const { style } = document.documentElement;
    const dark = style.colorScheme ? style.colorScheme === 'dark' : this.#system.matches;
    style.colorScheme = dark ? 'light' : 'dark';
    this.#changed();
  }

  #changed() {
    this.colors = readColors();
    this.#onChange();
  }
}

function readColors() {
  // A custom property keeps `light-dark()` as text; only a property that uses it resolves it.
  const probe = document.body.appendChild(element('span', { hidden: true }));
  /** @param {string} value */
  const resolve = (value) => {
    probe.style.color = value;
    return getComputedStyle(probe).color;
  };
  /** @param {string} key */
  const strengths = (key) =>
    [45, 70, 100].map((part) => resolve(`color-mix(in srgb, var(--${key}) ${part}%, var(--panel))`));
  const colors = {
    /** A few shades of each origin, so that neighbours can be told apart. */
    origins: ORIGINS.map(({ key }) =>
      [100, 91, 82].map((part) => resolve(`color-mix(in srgb, var(--${key}) ${part}%, var(--panel))`)),
    ),
    costlier: strengths('costlier'),
    cheaper: strengths('cheaper'),
    text: resolve('var(--text)'),
    muted: resolve('var(--muted)'),
    line: resolve('var(--line)'),
    accent: resolve('var(--accent)'),
  };
  probe.remove();
  return colors;
}
