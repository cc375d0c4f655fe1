// Which tabs a page has, and which of them is open.

/** @import { Data } from './data.js' */
import { currentView, follow } from './address.js';
import { byId } from './dom.js';

export class Tabs {
  #opening;

  /** @param {Data} data */
  constructor({ all, explorer, findings, history, memory, hasLeaks }) {
    const has = {
      history: history && !history.request,
      summary: explorer,
      retainers: explorer,
      classes: explorer,
      overview: !all.graph && (findings || all.overview.length > 0),
      flamegraph: !history || history.details === 'shown',
      requests: all.requests.length > 0,
      calls: all.calls.length > 0,
      owners: all.owners.length > 0,
      memory: memory.length > 0,
    };
    this.names = Object.entries(has).flatMap(([name, isOffered]) => (isOffered ? [name] : []));
    const hasNews = findings?.found.length || all.overview.length > 0;
    this.#opening = this.names[0];
    if (this.#opening === 'history' && history?.sections.length === 0 && hasNews) this.#opening = 'overview';
    if (this.#opening === 'overview' && !hasNews) this.#opening = 'flamegraph';
    if (hasLeaks && this.#opening === 'flamegraph') this.#opening = 'memory';

    byId('tabs', HTMLElement).hidden = this.names.length < 2;
    for (const name of this.names) {
      byId(`show-${name}`, HTMLElement).hidden = false;
      byId(`show-${name}`, HTMLElement).addEventListener('click', () => openTab(name));
    }
  }

  /** What each digit's key does. */
  get keys() {
    return Object.fromEntries(this.names.map((name, index) => [String(index + 1), () => openTab(name)]));
  }

  /**
   * Shows a tab, or the one that the page opens on, and returns its name.
   * @param {string | undefined} wanted
   */
  show(wanted) {
    const chosen = this.names.find((name) => name === wanted) ?? this.#opening;
    for (const name of this.names) {
      byId(name, HTMLElement).hidden = name !== chosen;
      byId(`show-${name}`, HTMLElement).ariaPressed = String(name === chosen);
    }
    return chosen;
  }
}

/** @param {string} tab */
function openTab(tab) {
  // Back would seem to do nothing after a step to where the reader is.
  if (!byId(tab, HTMLElement).hidden && !currentView().request) return;
  follow({ tab, request: undefined, filter: undefined });
}
