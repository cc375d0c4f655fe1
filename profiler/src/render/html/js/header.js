// What was recorded, and what the current selection adds up to.

/** @import { Costs } from './costs.js' */
/** @import { About, Metric } from './data.js' */
import { ORIGINS } from './data.js';
import { amount, byId, element, swatch } from './dom.js';
import { share } from './format.js';

/** @param {About} about */
export function showAbout({ subject, facts, warnings }) {
  document.title = `${subject} · phpbpf`;
  byId('subject', HTMLElement).textContent = subject;
  byId('facts', HTMLElement).replaceChildren(
    ...facts.map(([name, value]) => element('div', {}, element('dt', {}, name), element('dd', {}, value))),
  );
  byId('warnings', HTMLElement).replaceChildren(...warnings.map((warning) => element('li', {}, warning)));
}

/**
 * @param {Metric} metric
 * @param {Costs} costs
 */
export function showTotals(metric, { sum, unit, byOrigin }) {
  const whole = metric.value.reduce((a, b) => a + b, 0);
  const kept = sum === whole ? [] : [`${share(sum, whole)} of all`];
  const note = [metric.title, ...(metric.basis ?? []), ...kept].join(', ');
  byId('total', HTMLElement).replaceChildren(amount(sum, unit), ' ', element('span', { className: 'muted' }, note));
  byId('legend', HTMLElement).replaceChildren(
    ...ORIGINS.map(({ title }, origin) => {
      const part = byOrigin[origin] ? share(byOrigin[origin], sum) : '';
      return element('li', {}, swatch(origin), title, ' ', element('span', { className: 'muted' }, part));
    }),
  );
}

/**
 * @param {Costs} costs
 * @param {Uint8Array | null} found
 */
export function showMatched(costs, found) {
  const status = byId('matched', HTMLElement);
  if (!found) return status.replaceChildren();
  const value = costs.holding(found);
  if (value === 0) return status.replaceChildren('No match');
  status.replaceChildren(amount(value, costs.unit), ` · ${share(value, costs.sum)} matched`);
}
