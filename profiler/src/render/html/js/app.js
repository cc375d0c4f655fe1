/** @import { View } from './address.js' */
/** @import { Costs } from './costs.js' */
/** @import { Data } from './data.js' */
import { currentView, follow, navigate, watchAddress } from './address.js';
import { CostCache } from './costs.js';
import { placeOf } from './data.js';
import { byId, onKey } from './dom.js';
import { showAbout } from './header.js';
import { historyOf } from './history.js';
import { Menus, filterOf } from './menus.js';
import { overviewOf } from './overview.js';
import { parseQuery } from './query.js';
import { showRange } from './range.js';
import { RetainerTree, nameForSnapshot } from './retainers.js';
import { notePanel, refill, showSections } from './sheets.js';
import { StacksTab } from './stacks.js';
import { Tabs } from './tabs.js';
import { Theme } from './theme.js';
import { hideTooltip } from './tooltip.js';
import { waterfallOf } from './waterfall.js';

const UNLISTED = 'These routes have only a flamegraph here. `--limit` lists more routes, and `--on-route` picks one.';
/** @type {Record<string, string>} What a tab says where the route has nothing for it. */
const NOTHING = {
  requests: 'No request was timed here.',
  calls: 'No call to another server was seen here.',
  owners: 'No cost was seen here.',
};

/** Shows whatever view the address has. */
export class App {
  #filter = byId('filter', HTMLInputElement);
  #help = byId('help', HTMLDialogElement);
  #theme = new Theme(() => this.#stacks?.paint());
  #data;
  #costs;
  #tabs;
  #menus;
  #retainers;
  /** @type {StacksTab | null} It is made when it is first shown. */
  #stacks = null;
  #tab = '';

  /** @param {Data} data */
  constructor(data) {
    this.#data = data;
    this.#costs = new CostCache(data);
    this.#tabs = new Tabs(data);
    this.#menus = new Menus(data);
    this.#retainers = data.explorer && new RetainerTree(data.explorer);

    this.#filter.addEventListener('input', () => navigate({ filter: this.#filter.value || undefined }, 'filter'));
    byId('all-routes', HTMLElement).addEventListener('click', () => follow({ route: undefined }));
    byId('theme', HTMLElement).addEventListener('click', () => this.#theme.toggle());
    byId('show-help', HTMLElement).addEventListener('click', () => this.#help.showModal());
    document.addEventListener('keydown', (event) => this.#key(event));
  }

  start() {
    showAbout(this.#data.about);
    if (this.#data.history) showRange(this.#data.history);
    if (this.#data.explorer) nameForSnapshot();
    if (this.#data.all.graph) {
      byId('report', HTMLElement).classList.add('comparison');
      byId('metric-label', HTMLElement).textContent = 'Widths';
    }
    watchAddress(() => this.#show());
    const request = this.#data.history?.request;
    if (request && !location.hash) navigate({ tab: 'requests', request });
    this.#show();
  }

  #show() {
    const data = this.#data;
    const view = currentView();
    const tab = this.#tabs.show(view.tab);
    const isNewTab = tab !== this.#tab;
    const isGraph = tab === 'flamegraph';
    this.#tab = tab;
    hideTooltip();
    // The other tabs follow only the route, and the request.
    const shown = isGraph ? view : { route: view.route, request: tab === 'requests' ? view.request : undefined };
    const costs = this.#costs.of(filterOf(data, shown));
    this.#menus.show(shown, costs, tab);
    byId('total', HTMLElement).hidden = !isGraph;
    this.#filter.hidden = isGraph;
    if (this.#filter.value !== (view.filter ?? '')) this.#filter.value = view.filter ?? '';
    const { route, request } = placeOf(data, view);
    const unknown = view.request && !request ? 'request' : view.route && route < 0 ? 'route' : '';
    const fault = isGraph ? '' : parseQuery(view.filter ?? '').fault;
    byId('filter-status', HTMLElement).textContent = unknown ? `This page has no such ${unknown}.` : fault;

    if (isGraph) {
      this.#stacks ??= new StacksTab(data, this.#costs, this.#theme, costs);
      this.#stacks.show(view, costs);
    } else if (tab === 'retainers') {
      this.#retainers?.show(view.filter ?? '');
      if (isNewTab) this.#retainers?.focus();
    } else {
      this.#showSheets(tab, view, costs);
    }
  }

  /**
   * @param {string} tab
   * @param {View} view
   * @param {Costs} costs
   */
  #showSheets(tab, view, costs) {
    const data = this.#data;
    const container = byId(tab, HTMLElement);
    const { scope, request } = placeOf(data, view);
    const query = view.filter ?? '';
    const { requests, calls, owners } = scope ?? {};
    const { summary, classes } = data.explorer ?? {};
    const sections = Object.entries({ summary, classes, requests, calls, owners, memory: data.memory });
    const [, own] = sections.find(([name]) => name === tab) ?? [];
    const { history } = data;
    if (tab === 'history' && history) {
      refill(container, [query], () => historyOf(history, data.frames, query));
    } else if (tab === 'requests' && request) {
      refill(container, [request, query], () => waterfallOf(data, request, view.request ?? '', query));
    } else if (tab === 'overview' && scope) {
      refill(container, [scope, query], () => overviewOf(data, scope, costs, view));
    } else if (own?.length) {
      showSections(container, own, data.frames, query);
    } else {
      refill(container, [scope], () => [notePanel(scope ? NOTHING[tab] : UNLISTED)]);
    }
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { target } = event;
    if (this.#help.open) return;
    // What is typed into a box or a menu is theirs.
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
      const keys = target === this.#filter ? this.#filterKeys() : {};
      return onKey(event, { ...keys, Escape: () => this.#leave(target) });
    }
    const ofSheets = { '/': () => this.#filter.focus(), Escape: () => navigate({ filter: undefined }) };
    onKey(event, {
      ...this.#tabs.keys,
      ...(this.#tab === 'flamegraph' ? this.#stacks?.keys : ofSheets),
      '?': () => this.#help.showModal(),
      d: () => this.#theme.toggle(),
      m: () => this.#menus.metrics.focus(),
      p: () => this.#menus.processes.focus(),
      u: () => this.#menus.routes.focus(),
    });
  }

  /** @param {HTMLElement} control */
  #leave(control) {
    if (control === this.#filter) navigate({ filter: undefined });
    control.blur();
  }

  #filterKeys() {
    const toFirstRow = () => {
      if (this.#tab === 'retainers') return this.#retainers?.focus();
      const link = byId(this.#tab, HTMLElement).querySelector('tbody a');
      if (link instanceof HTMLElement) link.focus();
    };
    return { Enter: toFirstRow, ArrowDown: toFirstRow };
  }
}
