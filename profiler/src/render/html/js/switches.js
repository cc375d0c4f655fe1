import { byId, element } from './dom.js';

/** @typedef {{value: string, label: string}} Choice */

/** A menu that is hidden where there is nothing to choose between. */
export class Switch {
  #select;
  #shown = '';

  /**
   * @param {string} id
   * @param {(value: string | undefined) => void} onChange It is given nothing for a choice whose value is empty.
   */
  constructor(id, onChange) {
    this.#select = byId(id, HTMLSelectElement);
    this.#select.addEventListener('change', () => onChange(this.#select.value || undefined));
  }

  /**
   * @param {Choice[]} choices
   * @param {string} chosen
   */
  show(choices, chosen) {
    // New options would make the browser forget what is being typed.
    const shown = JSON.stringify(choices);
    if (shown !== this.#shown) {
      this.#select.replaceChildren(...choices.map(({ value, label }) => element('option', { value }, label)));
    }
    this.#shown = shown;
    this.#select.value = chosen;
    for (const label of this.#select.labels) label.hidden = choices.length < 2;
  }

  focus() {
    this.#select.focus();
  }
}
