// What was recorded.

/** @import { About } from './data.js' */
import { byId, element, factItems, sentence } from './dom.js';
import { grouped, groupedCounts } from './format.js';

/** These name something, so their digits are no count. */
const NAMING_FACTS = ['Route', 'Path', 'Host'];

/** @param {About} about */
export function showAbout({ subject, facts, warnings, notes }) {
  document.title = `${subject} · phpbpf`;
  byId('subject', HTMLElement).textContent = subject;
  /** @type {(fact: [string, string]) => [string, string]} */
  const readable = ([name, value]) => {
    if (NAMING_FACTS.includes(name)) return [name, value];
    return [name, /^\d+$/.test(value) ? grouped(value) : groupedCounts(value)];
  };
  byId('facts', HTMLElement).replaceChildren(...factItems(facts.map(readable)));
  byId('warnings', HTMLElement).replaceChildren(
    ...warnings.map((warning) => element('li', {}, ...sentence(warning))),
    ...notes.map((note) => element('li', { className: 'remark' }, ...sentence(note))),
  );
}
