/** @import { Unit } from './data.js' */
import { byId, element } from './dom.js';
import { human } from './format.js';

/** A menu that is hidden where there is nothing to choose between. */
export class Switch {
  #select;
  #labels;
  #options;

  /**
   * @param {string} id
   * @param {string | null} all The label of a first choice, -1, that keeps everything.
   * @param {string[]} labels
   * @param {(choice: number) => void} onChange
   */
  constructor(id, all, labels, onChange) {
    this.#select = byId(id, HTMLSelectElement);
    this.#labels = labels;
    this.#options = labels.map((label, index) => element('option', { value: String(index) }, label));
    this.#select.replaceChildren(...(all ? [element('option', { value: '-1' }, all)] : []), ...this.#options);
    this.#select.addEventListener('change', () => onChange(Number(this.#select.value)));
    for (const label of this.#select.labels) label.hidden = labels.length < 2;
  }

  /**
   * Says beside each choice what it costs.
   * @param {Float64Array} values
   * @param {Unit} unit
   */
  showCosts(values, unit) {
    this.#options.forEach((option, i) => (option.textContent = `${this.#labels[i]} · ${human(values[i], unit)}`));
  }

  focus() {
    this.#select.focus();
  }
}
